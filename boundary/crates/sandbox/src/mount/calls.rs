//! Small wrappers around the system calls that building a layout is made of.
//!
//! A *detached* mount is a descriptor for a mount that is not yet part of any file system tree.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use boundary_sys::sandbox::restrict_mount;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io;
use rustix::mount::{self, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use rustix::path::Arg;

pub(super) const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub(super) const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(super) const NO_SUID_OR_DEVICES: MountAttrFlags =
    NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

/// Returns a detached copy of a path, with the mounts below it. A link is copied as the link.
pub(super) fn clone_tree(folder: impl AsFd, path: impl Arg) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    mount::open_tree(folder, path, flags)
}

/// Returns a detached copy of a path, with `flags` set on each of its mounts.
pub(super) fn clone_restricted(
    folder: impl AsFd,
    path: impl Arg,
    flags: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let tree = clone_tree(folder, path)?;
    restrict_tree(&tree, flags)?;
    Ok(tree)
}

/// Sets `flags` on a mount and on all the mounts below it.
pub(super) fn restrict_tree(root: &OwnedFd, flags: MountAttrFlags) -> io::Result<()> {
    restrict_mount(root, flags, true)
}

/// Makes one mount read-only, and leaves the mounts below it as they are.
pub(super) fn make_read_only(mount: &OwnedFd) -> io::Result<()> {
    restrict_mount(mount, READ_ONLY, false)
}

/// Mounts a detached mount at `path`, which must exist.
pub(super) fn attach(mount: &OwnedFd, path: &Path) -> io::Result<()> {
    let mut flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    // A folder cannot be mounted on a link, only on the link's target.
    if is_folder(mount) {
        flags |= MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    }
    mount::move_mount(mount, "", CWD, path, flags)
}

/// Returns the type of the file at `path`, without following a link.
pub(super) fn file_type_at(path: &Path) -> Option<FileType> {
    let stat = fs::lstat(path).ok()?;
    Some(FileType::from_raw_mode(stat.st_mode))
}

pub(super) fn exists(path: &Path) -> bool {
    file_type_at(path).is_some()
}

pub(crate) fn is_folder(fd: impl AsFd) -> bool {
    fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Directory)
}

/// Returns the id of the mount that an entry is on. An empty name stands for `folder` itself.
pub(crate) fn mount_of(folder: impl AsFd, name: impl Arg) -> io::Result<u64> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    Ok(fs::statx(folder, name, flags, StatxFlags::MNT_ID)?.stx_mnt_id)
}

pub(super) fn open_path(path: impl Arg) -> io::Result<OwnedFd> {
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

pub(super) fn create_file(folder: impl AsFd, path: impl Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(folder, path, flags, Mode::from_raw_mode(0o644))
}

pub(super) fn open_without_links(start: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}
