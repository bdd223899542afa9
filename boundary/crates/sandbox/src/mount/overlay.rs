//! Creates overlay mounts, whose changes go to the sandbox's tmpfs.

use std::os::fd::OwnedFd;

use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{self, AtFlags, Gid, Uid};
use rustix::io;
use rustix::mount::{self, FsMountFlags, FsOpenFlags};

use super::calls::NO_SUID_OR_DEVICES;
use super::tmpfs::Tmpfs;
use crate::config::Namespaces;

/// Returns a detached overlay on the folder `lower`, without the files named in `excluded`.
pub(super) fn create(
    tmpfs: &mut Tmpfs,
    lower: &OwnedFd,
    excluded: &[&str],
    namespaces: &Namespaces,
) -> io::Result<OwnedFd> {
    // The top of an overlay takes its mode and owner from the upper folder.
    let stat = fs::fstat(lower)?;
    let upper = tmpfs.create_folder(stat.st_mode & 0o7777)?;
    let work = tmpfs.create_folder(0o700)?;
    let uid = Uid::from_raw(stat.st_uid);
    let gid = Gid::from_raw(stat.st_gid);
    // This fails for an owner that the user namespace does not map, and the folder then stays ours.
    let _ = fs::chownat(&*tmpfs, &upper, Some(uid), Some(gid), AtFlags::empty());

    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    // The folder is named by its descriptor, because the option cannot quote every path.
    mount::fsconfig_set_string(&context, "lowerdir", proc_fd_path(lower))?;
    mount::fsconfig_set_string(&context, "upperdir", Tmpfs::path_of(&upper))?;
    mount::fsconfig_set_string(&context, "workdir", Tmpfs::path_of(&work))?;
    // A user namespace may not set the `trusted.*` attributes that an overlay uses by default.
    if matches!(namespaces, Namespaces::Unprivileged) {
        mount::fsconfig_set_flag(&context, "userxattr")?;
    }
    mount::fsconfig_create(&context)?;
    let overlay = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, NO_SUID_OR_DEVICES)?;

    for name in excluded {
        // The layout also hides these names, which covers any that cannot be removed.
        let _ = fs::unlinkat(&overlay, *name, AtFlags::empty());
    }
    Ok(overlay)
}
