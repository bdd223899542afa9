//! Tells the alternates that the user set up from those that a command may have written.
//!
//! Nothing in an alternates file says who wrote it, and the lender does not point back. So the
//! first run that makes a folder writable leaves a record, out of every command's reach, of the
//! alternates that it found. Below a folder with a record, no others are trusted.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
use rustix::process::geteuid;

use super::repository::{MAX_FILE_SIZE, read_file};
use super::visibility::{changeable_entries, is_writable};
use crate::config::WorkingPaths;
use crate::layout::Layout;

/// Returns the folder of a user's records. It outlasts a reboot, and does not depend on `HOME`.
fn records_folder(uid: u32) -> PathBuf {
    format!("/var/tmp/boundary-folders-{uid}").into()
}

/// Returns this user's folder of records, unless it cannot be made or another user can change it.
fn own_records_folder() -> Option<PathBuf> {
    let uid = geteuid().as_raw();
    let folder = records_folder(uid);
    let metadata = match folder.symlink_metadata() {
        Ok(metadata) => metadata,
        Err(_) => {
            // The user's own runs must be able to tell that root has a record.
            let _ = DirBuilder::new().mode(0o711).create(&folder);
            folder.symlink_metadata().ok()?
        }
    };
    if metadata.is_dir() && metadata.uid() == uid && metadata.mode() & 0o022 == 0 {
        return Some(folder);
    }
    None
}

/// Names a folder's record after its inode and birth, which a rename or a reboot does not change.
fn record_name(folder: &Path) -> Option<String> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::BTIME;
    let stat = statx(CWD, folder, AtFlags::empty(), wanted).ok()?;
    if FileType::from_raw_mode(stat.stx_mode.into()) != FileType::Directory {
        return None;
    }
    let birth = stat.stx_btime;
    Some(format!(
        "{}-{}.{}",
        stat.stx_ino, birth.tv_sec, birth.tv_nsec
    ))
}

/// Hides the records from a command that could otherwise change them.
pub(super) fn hide_records(layout: &mut Layout) {
    let folder = records_folder(geteuid().as_raw());
    if is_writable(layout, &folder) {
        layout.hide(&folder);
    }
}

/// Leaves a record for each writable folder that has none.
pub(crate) fn record_writable_folders(layout: &Layout) {
    // Without the folder, `was_written_by_user` trusts nothing.
    let Some(records) = own_records_folder() else {
        return;
    };
    let mut text = Vec::new();
    for alternate in &layout.repositories.trusted_alternates {
        text.extend(alternate.as_os_str().as_bytes());
        text.push(0);
    }
    for folder in changeable_entries(layout) {
        // A record for `/` would cover the whole machine for good.
        if folder.parent().is_some()
            && let Some(name) = record_name(&folder)
            && let Ok(mut record) = OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(records.join(name))
        {
            // A record that is cut short only trusts less.
            let _ = record.write_all(&text);
        }
    }
}

/// Returns when a run of this user's or of root's first made exactly this folder writable, in the
/// seconds and nanoseconds of a file's times.
pub(crate) fn first_made_writable(folder: &Path) -> Option<(i64, i64)> {
    let name = record_name(folder)?;
    let users = BTreeSet::from([geteuid().as_raw(), 0]).into_iter();
    let records = users.filter_map(|uid| records_folder(uid).join(&name).symlink_metadata().ok());
    records
        .map(|record| (record.mtime(), record.mtime_nsec()))
        .min()
}

/// Returns whether no command can have made the alternates `file` lead to the real path `target`.
pub(super) fn was_written_by_user(file: &Path, target: &Path, paths: &WorkingPaths) -> bool {
    let (Some(_), Ok(metadata), Ok(real)) = (
        own_records_folder(),
        fs::metadata(file),
        file.canonicalize(),
    ) else {
        return false;
    };
    let users = BTreeSet::from([geteuid().as_raw(), metadata.uid(), 0]);
    // If a link leads to the file, a command may have written either of them.
    for path in BTreeSet::from([file, &real]) {
        for folder in path.ancestors().skip(1) {
            let Some(name) = record_name(folder) else {
                return false;
            };
            if !users
                .iter()
                .all(|&uid| allows(&records_folder(uid).join(&name), target))
            {
                return false;
            }
            // A grant above a home does not reach into it.
            if paths.homes.iter().any(|home| home == folder) {
                break;
            }
        }
    }
    true
}

/// Returns whether the record lists `target` or does not exist.
fn allows(record: &Path, target: &Path) -> bool {
    if record.symlink_metadata().is_err() {
        return true;
    }
    let text = read_file(record, MAX_FILE_SIZE).unwrap_or_default();
    text.split(|&byte| byte == 0)
        .any(|listed| listed == target.as_os_str().as_bytes())
}
