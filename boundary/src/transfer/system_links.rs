//! Follows those links of the host that no command can have made, such as a `/home` that is one.
//!
//! A link may be the work of any earlier boundary, or have come with a download. So what counts is
//! where it lies, and not which folders this boundary can write to.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::path::MAX_LINKS;
use rustix::fs::{Access, access};
use rustix::process::geteuid;

const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

/// Replaces the system's links in a path with their targets. Any other link stays in it.
pub(super) fn follow_system_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match follow_first_link(&path) {
            Some(followed) => path = followed,
            None => break,
        }
    }
    path
}

/// Returns `None` unless the path has a link in `/`, or below only folders that are closed.
fn follow_first_link(path: &Path) -> Option<PathBuf> {
    let mut names = path.strip_prefix("/").ok()?.components();
    let mut folder = PathBuf::from("/");
    // Root's commands could write here too, but only outside a sandbox or with `--write /`. The
    // owner does not tell, since root shows as nobody in a user namespace.
    if !geteuid().is_root() && access(&folder, Access::WRITE_OK).is_ok() {
        return None;
    }
    loop {
        let entry = folder.join(names.next()?);
        let metadata = entry.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            let mut followed = folder.join(entry.read_link().ok()?);
            followed.extend(names);
            return Some(followed);
        }
        if !is_closed_to_commands(&metadata) {
            return None;
        }
        folder = entry;
    }
}

/// A command has at most its caller's rights, so no folder is closed to those of root.
fn is_closed_to_commands(folder: &Metadata) -> bool {
    folder.uid() == 0 && folder.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0 && !geteuid().is_root()
}
