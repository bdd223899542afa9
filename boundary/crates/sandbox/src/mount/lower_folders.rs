//! Makes the lowest layer of a kept folder where that is not simply the host's folder.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::{self, Errno};

use super::calls::{create_file, open_path};
use super::mount_points::errno_of;
use super::tmpfs::Tmpfs;
use crate::layout::View;

/// The files that lie beside a mount may have this many bytes together.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// The sandbox's own files and mount points in a folder such as the home. In a lower layer they are
/// made anew for each run, and never count as the command's writes.
pub(super) struct MountPointLayer {
    pub(super) top: OwnedFd,
    owner: Option<(Uid, Gid)>,
}

impl MountPointLayer {
    pub(super) fn new(tmpfs: &mut Tmpfs, mode: u32, owner: Option<(Uid, Gid)>) -> io::Result<Self> {
        let top = open_path(Tmpfs::path_of(&tmpfs.create_folder(mode)?))?;
        Ok(Self { top, owner })
    }

    /// Adds what an entry needs at this relative path, unless something is in the way.
    pub(super) fn add(&self, path: &Path, view: &View, is_folder: bool) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        let mut folder = self.top.try_clone().map_err(errno_of)?;
        for name in parent {
            if fs::mkdirat(&folder, name, Mode::from_raw_mode(0o755)).is_ok() {
                self.give_to_owner(&folder, name)?;
            }
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            match fs::openat(&folder, name, flags, Mode::empty()) {
                Err(Errno::NOTDIR) => return Ok(()),
                result => folder = result?,
            }
        }
        let created = match view {
            View::Link(target) => fs::symlinkat(target, &folder, name),
            View::File(text) => create_file(&folder, name)
                .and_then(|file| File::from(file).write_all(text).map_err(errno_of)),
            _ if is_folder => fs::mkdirat(&folder, name, Mode::from_raw_mode(0o755)),
            _ => create_file(&folder, name).map(drop),
        };
        match created {
            Err(Errno::EXIST) => Ok(()),
            result => result.and_then(|()| self.give_to_owner(&folder, name)),
        }
    }

    /// An empty name means `folder` itself.
    pub(super) fn give_to_owner(
        &self,
        folder: impl AsFd,
        name: impl AsRef<Path>,
    ) -> io::Result<()> {
        let Some((uid, gid)) = self.owner else {
            return Ok(());
        };
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        fs::chownat(folder, name.as_ref(), Some(uid), Some(gid), flags)
    }
}

/// Returns a copy of a folder's own files and links, in which each subfolder is empty.
pub(super) fn shallow_copy(tmpfs: &mut Tmpfs, source: &OwnedFd) -> std::io::Result<OwnedFd> {
    let mode = fs::fstat(source)?.st_mode & 0o7777;
    let copy = Tmpfs::path_of(&tmpfs.create_folder(mode)?);
    let mut copied_bytes = 0;
    for entry in proc_fd_path(source).read_dir()? {
        let entry = entry?;
        let (metadata, target) = (entry.metadata()?, copy.join(entry.file_name()));
        if metadata.is_dir() {
            fs::mkdir(&target, Mode::from_raw_mode(metadata.mode()))?;
        } else if metadata.is_symlink() {
            symlink(entry.path().read_link()?, &target)?;
        } else if metadata.is_file() {
            copied_bytes += metadata.len();
            if copied_bytes > MAX_COPIED_BYTES {
                return Err(std::io::Error::other(
                    "it has a mount below it, and over 256 MiB of files directly in it; move those \
                     to a subfolder",
                ));
            }
            let file = File::create(&target)?;
            let mut permissions = metadata.permissions();
            match File::open(entry.path()) {
                Ok(mut original) => _ = std::io::copy(&mut original, &mut &file)?,
                // The command may not read the host's file either.
                Err(_) => permissions.set_mode(0o0),
            }
            file.set_modified(metadata.modified()?)?;
            file.set_permissions(permissions)?;
        }
    }
    Ok(open_path(&copy)?)
}
