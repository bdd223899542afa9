//! Keeps `git clone` of a local repository working in a workspace.
//!
//! Git links each object, and gives up if the link has another inode number than the source had.
//! In an overlay it does, since linking first copies the file to the upper layer. If the link
//! fails, as it would between two file systems, git copies the objects instead.

use std::os::fd::RawFd;

use boundary_sys::seccomp_listener::Call;
use rustix::fs::{self, AtFlags};

use super::caller::Caller;
use super::place::Place;

/// The system calls that make a hard link.
pub(super) const CALLS: &[libc::c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    libc::SYS_linkat,
];

/// Returns whether the call would change the inode number of one of git's objects, or `None` if it
/// names no such object.
pub(super) fn renumbers_an_object(call: &Call, caller: &Caller, devices: &[u64]) -> Option<bool> {
    let (start, address) = match call.number {
        libc::SYS_linkat => (call.arguments[0] as RawFd, call.arguments[1]),
        _ => (libc::AT_FDCWD, call.arguments[0]),
    };
    let path = caller.read_path(start, address).ok()?;
    let git_folder = path
        .ancestors()
        .take(4)
        .find(|above| above.ends_with("objects"))?
        .parent()?;
    // Git also gives each new object its name with a link.
    if path.file_name()?.as_encoded_bytes().starts_with(b"tmp_") {
        return None;
    }
    caller.ids().ok()?.run(|| {
        let no_follow = AtFlags::SYMLINK_NOFOLLOW;
        fs::statat(caller.open_folder(git_folder).ok()?, "HEAD", no_follow).ok()?;
        let Place { folder, name } = Place::open(caller, &path, devices).ok()?;
        let identity = || fs::statat(&folder, name, no_follow).map(|it| (it.st_dev, it.st_ino));
        let before = identity().ok()?;
        // This changes nothing, but copies the file to the upper layer as the link would.
        fs::chownat(&folder, name, None, None, no_follow).ok()?;
        Some(identity().ok()? != before)
    })
}
