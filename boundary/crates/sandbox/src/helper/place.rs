//! A path that a command has named, in one of the workspace's overlays.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType};
use rustix::io::{self, Errno};

use super::caller::Caller;
use crate::mount::mount_of;

/// An entry of a folder, which need not exist.
pub(super) struct Place<'a> {
    pub(super) folder: OwnedFd,
    pub(super) name: &'a OsStr,
}

impl<'a> Place<'a> {
    pub(super) fn open(caller: &Caller, path: &'a Path, devices: &[u64]) -> io::Result<Self> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Errno::INVAL);
        };
        let folder = caller.open_folder(parent)?;
        if !devices.contains(&fs::fstat(&folder)?.st_dev) {
            return Err(Errno::XDEV);
        }
        Ok(Self { folder, name })
    }

    pub(super) fn is_folder(&self) -> bool {
        let stat = fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW);
        stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
    }

    pub(super) fn is_outside_mount(&self, mount: u64) -> bool {
        mount_of(&self.folder, self.name).is_ok_and(|own| own != mount)
    }
}
