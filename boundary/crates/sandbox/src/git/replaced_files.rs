//! Finds the sealed files that lost their protection during the run.
//!
//! Git and most editors save a file by renaming a new one over it. When that happens outside, the
//! kernel removes the sandbox's mount from the old file, and the command can write to the new one.

use std::path::Path;

use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_error;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use super::harmless::harmless_version;
use super::quarantine::Quarantine;
use super::repository::{MAX_FILE_SIZE, read_file};
use crate::layout::Layout;
use crate::repository_plan::FileIdentity;

/// Notes which file a path leads to as it is sealed. A folder cannot be replaced by a rename.
pub(super) fn note_sealed_file(layout: &mut Layout, real: &Path) {
    if let Some(identity) = identity_of(real) {
        let sealed_files = &mut layout.repositories.sealed_files;
        sealed_files.insert(real.into(), identity);
    }
}

/// Keeps the text of a sealed configuration, so that later settings can be told from the user's.
/// It returns the number of bytes kept.
pub(super) fn note_sealed_config(layout: &mut Layout, path: &Path) -> usize {
    let plan = &mut layout.repositories;
    if !plan.sealed_files.contains_key(path) {
        return 0;
    }
    let Some(text) = read_file(path, MAX_FILE_SIZE) else {
        return 0;
    };
    let size = text.len();
    plan.originals.insert(path.into(), text);
    size
}

/// Disarms each configuration that was replaced, and names each other file.
pub(crate) fn check_replaced_files(layout: &Layout, event_log: &EventLog) {
    let mut quarantine = Quarantine::new(event_log);
    for (path, identity) in &layout.repositories.sealed_files {
        if identity_of(path) == Some(*identity) || path.symlink_metadata().is_err() {
            continue;
        }
        let Some(original) = layout.repositories.originals.get(path) else {
            print_error(format_args!(
                "warning: {path:?} was replaced from outside, which let the command change it \
                 too; git obeys it, so check it"
            ));
            continue;
        };
        if let Some(text) = harmless_version(path, original, layout) {
            quarantine.replace(path, &text);
        }
    }
    quarantine.finish();
}

/// The time of birth is included because a file system soon reuses the number of an inode.
fn identity_of(path: &Path) -> Option<FileIdentity> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::BTIME;
    let stat = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    if FileType::from_raw_mode(stat.stx_mode.into()) == FileType::Directory {
        return None;
    }
    Some(FileIdentity {
        inode: stat.stx_ino,
        birth: (stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec.into()),
    })
}
