//! The owners, times and extended attributes of files, among them those that an overlay uses.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io;

use super::node::Node;

const OVERLAY_PREFIX: &[u8] = b"user.overlay.";
/// This marks a folder through which the layers below do not show.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";
/// This marks what was copied up from a layer below. An overlay also expects it on each folder that
/// holds a whiteout, and otherwise lists the whiteout.
pub(crate) const ORIGIN: &str = "user.overlay.origin";
/// Linux allows this many bytes in a value, and in a list of names.
const MAX_BYTES: usize = 1 << 16;

pub(crate) fn is_opaque(folder: impl AsFd) -> bool {
    let mut value = [0];
    fs::fgetxattr(folder, OPAQUE, &mut value) == Ok(1) && value == *b"y"
}

pub(crate) fn was_copied_up(file: impl AsFd) -> bool {
    let no_value: &mut [u8] = &mut [];
    fs::fgetxattr(file, ORIGIN, no_value).is_ok()
}

/// Copies the users' attributes and the access lists, as far as the target takes them.
pub(crate) fn copy_extended(source: impl AsFd, target: impl AsFd) {
    let mut names = Vec::with_capacity(MAX_BYTES);
    if fs::flistxattr(&source, rustix::buffer::spare_capacity(&mut names)).is_err() {
        return;
    }
    for name in names.split(|&byte| byte == 0) {
        let is_copied = name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_");
        if is_copied && !name.starts_with(OVERLAY_PREFIX) {
            let mut value = Vec::with_capacity(MAX_BYTES);
            if fs::fgetxattr(&source, name, rustix::buffer::spare_capacity(&mut value)).is_ok() {
                let _ = fs::fsetxattr(&target, name, &value, XattrFlags::empty());
            }
        }
    }
}

/// Gives a file or folder the node's owner, where we may. An empty name means `folder` itself.
pub(crate) fn set_owner(folder: impl AsFd, name: impl rustix::path::Arg, node: &Node) {
    let (uid, gid) = (Uid::from_raw(node.uid), Gid::from_raw(node.gid));
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let _ = fs::chownat(folder, name, Some(uid), Some(gid), flags);
}

pub(crate) fn times_of(node: &Node) -> Timestamps {
    let (tv_sec, tv_nsec) = node.modified;
    Timestamps {
        last_access: Timespec { tv_sec, tv_nsec },
        last_modification: Timespec { tv_sec, tv_nsec },
    }
}

/// Gives an open file or folder the owner, the mode and the time of the node.
pub(crate) fn restore(file: BorrowedFd, node: &Node) -> io::Result<()> {
    set_owner(file, "", node);
    fs::fchmod(file, Mode::from_raw_mode(node.mode))?;
    fs::futimens(file, &times_of(node))
}
