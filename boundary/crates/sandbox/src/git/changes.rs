//! Tells, from a few system calls, what a run may have changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use boundary_sys::file_clock;

use super::visibility::writable_entries;
use crate::layout::Layout;

/// Notes the state from which changes are counted. This is the last step of planning.
pub(crate) fn note_start(layout: &mut Layout) {
    layout.repositories.started = file_clock::now();
    for folder in writable_entries(layout) {
        let count = free_inodes(&folder);
        layout.repositories.free_inodes.push((folder, count));
    }
}

/// Returns nothing for a file system that does not count its inodes, such as Btrfs.
fn free_inodes(folder: &Path) -> Option<u64> {
    let stat = rustix::fs::statvfs(folder).ok()?;
    if stat.f_files == 0 {
        return None;
    }
    Some(stat.f_ffree)
}

/// Returns whether the run was short, and left the number of files and the submodules as they were.
pub(super) fn was_uneventful(layout: &Layout) -> bool {
    let plan = &layout.repositories;
    if file_clock::coarse_now() > (plan.started.0 + 1, plan.started.1) {
        return false;
    }
    let is_changed = |folder: &Path, name| {
        let metadata = folder.join(name).symlink_metadata();
        metadata.is_ok_and(|metadata| has_changed(layout, &metadata))
    };
    for (folder, before) in &plan.free_inodes {
        if before.is_none() || free_inodes(folder) != *before || is_changed(folder, ".gitmodules") {
            return false;
        }
    }
    // An index can make git enter any folder as a submodule.
    !plan
        .git_folders
        .iter()
        .any(|folder| is_changed(folder, "index"))
}

/// A command can set every time of a file but the one that this reads.
pub(super) fn has_changed(layout: &Layout, metadata: &Metadata) -> bool {
    (metadata.ctime(), metadata.ctime_nsec()) >= layout.repositories.started
}

/// Returns whether the folder's last change was not to its entries, as after a rename. The files
/// in it may then be old, and yet new to git.
pub(super) fn was_moved(layout: &Layout, folder: &Metadata) -> bool {
    has_changed(layout, folder)
        && (folder.ctime(), folder.ctime_nsec()) != (folder.mtime(), folder.mtime_nsec())
}
