//! Creates overlay mounts, whose changes go to the sandbox's tmpfs.
//!
//! An overlay shows a single file system, so each mount below its folder needs one of its own.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_supervisor::descriptors::proc_fd_path;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::{self, Errno};
use rustix::mount::{self, FsMountFlags, FsOpenFlags};

use super::calls::{NO_SUID_OR_DEVICES, READ_ONLY, clone_restricted};
use super::tmpfs::Tmpfs;
use crate::config::Namespaces;
use crate::layout::Overlay;
use crate::mount_table::MountTable;

/// The detached mounts that together show one folder.
pub(super) struct OverlayTree {
    pub(super) top: OwnedFd,
    /// Each of these belongs at its path relative to the top. Outer ones come first.
    pub(super) submounts: Vec<(PathBuf, OwnedFd)>,
}

/// Creates the overlay that belongs at `path`. `lower` is its open source folder.
pub(super) fn create_tree(
    tmpfs: &mut Tmpfs,
    path: &Path,
    overlay: &Overlay,
    lower: &OwnedFd,
    mounts: &MountTable,
    namespaces: &Namespaces,
) -> Result<OverlayTree, StepError> {
    let step = || format!("put an overlay on {path:?}");
    let mount_points = mounts.below(&overlay.source);
    let top = match (create(tmpfs, lower, namespaces), mount_points.first()) {
        // In a user namespace the kernel refuses to uncover what the host's mounts cover.
        (Err(Errno::INVAL), Some(mount_point)) => {
            let reason = format!(
                "{:?} is mounted below it, which only the host's root can overlay; name folders \
                 that have no mount below them",
                path.join(mount_point)
            );
            return Err(StepError::because(step(), reason));
        }
        (result, _) => result.step_with(step)?,
    };
    for name in overlay.excluded {
        // The layout also hides these names, which covers any that cannot be removed.
        let _ = fs::unlinkat(&top, *name, AtFlags::empty());
    }

    let mut submounts = Vec::new();
    for mount_point in mount_points {
        if overlay
            .excluded
            .iter()
            .any(|name| mount_point.starts_with(name))
        {
            continue;
        }
        let submount = create_submount(tmpfs, lower, mount_point, namespaces)
            .step_with(|| format!("put an overlay on the mount {:?}", path.join(mount_point)))?;
        if let Some(submount) = submount {
            submounts.push((mount_point.to_owned(), submount));
        }
    }
    Ok(OverlayTree { top, submounts })
}

/// Returns an overlay for a mounted folder, or a read-only clone for a mounted file.
fn create_submount(
    tmpfs: &mut Tmpfs,
    lower: &OwnedFd,
    mount_point: &Path,
    namespaces: &Namespaces,
) -> io::Result<Option<OwnedFd>> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let resolve = ResolveFlags::NO_SYMLINKS;
    let source = match fs::openat2(lower, mount_point, flags, Mode::empty(), resolve) {
        // A later mount covers this one, so it does not show on the host either.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
        result => result?,
    };
    let mount = match FileType::from_raw_mode(fs::fstat(&source)?.st_mode) {
        // A read-only mount would not keep the command from the host's end of these.
        FileType::Socket | FileType::Fifo => return Err(Errno::OPNOTSUPP),
        FileType::Directory => create(tmpfs, &source, namespaces)?,
        _ => clone_restricted(&source, "", NO_SUID_OR_DEVICES | READ_ONLY)?,
    };
    Ok(Some(mount))
}

/// Returns a detached overlay on the folder `lower`.
fn create(tmpfs: &mut Tmpfs, lower: &OwnedFd, namespaces: &Namespaces) -> io::Result<OwnedFd> {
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
    if needs_user_xattrs(namespaces) {
        mount::fsconfig_set_flag(&context, "userxattr")?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, NO_SUID_OR_DEVICES)
}

/// A user namespace may not set the `trusted.*` attributes that an overlay uses by default.
fn needs_user_xattrs(namespaces: &Namespaces) -> bool {
    matches!(namespaces, Namespaces::Unprivileged)
}

/// Fails if the overlays lack the attribute that marks a folder as replaced. They still take
/// changes to files, but removing or replacing a folder of the host can then fail with `EIO`.
pub(super) fn check_folders_can_be_replaced(namespaces: &Namespaces) -> Result<(), StepError> {
    if !needs_user_xattrs(namespaces) {
        return Ok(());
    }
    let no_value: &mut [u8] = &mut [];
    match fs::getxattr(Tmpfs::path_of("."), c"user.overlay.opaque", no_value) {
        Err(Errno::OPNOTSUPP) => Err(StepError::because(
            "remove or replace folders in an overlay",
            "this kernel's tmpfs has no user xattrs; it takes Linux 6.6, or root",
        )),
        _ => Ok(()),
    }
}
