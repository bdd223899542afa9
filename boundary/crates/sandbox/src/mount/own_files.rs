//! Tells the files of the sandbox from those of the host.

use std::os::fd::AsFd;

use rustix::fs::{self, CWD};
use rustix::io::{self, Errno};

use super::calls::mount_of;
use super::overlay_entries::PendingEntry;
use super::tmpfs::Tmpfs;
use crate::layout::View;

/// The places whose files are in memory, or in a private folder of a workspace or the store.
pub(crate) struct OwnFiles {
    pub(crate) tmpfs_device: u64,
    /// These are the ids of the overlays' mounts. Their files need not have their device numbers.
    pub(crate) overlay_mounts: Vec<u64>,
}

impl OwnFiles {
    /// The image must be the root, and each overlay must have its mount. A folder whose overlay was
    /// refused counts too, since its mount is read-only.
    pub(super) fn of_image(tmpfs: &Tmpfs, pending: &[PendingEntry]) -> io::Result<Self> {
        let mut overlay_mounts = vec![mount_of(CWD, "/")?];
        for entry in pending {
            if matches!(entry.entry.view, View::Overlay(_)) {
                let submounts = entry.submounts.iter().map(|(_, mount)| mount);
                for mount in entry.source.iter().chain(submounts) {
                    overlay_mounts.push(mount_of(mount, "")?);
                }
            }
        }
        Ok(Self {
            tmpfs_device: fs::fstat(tmpfs)?.st_dev,
            overlay_mounts,
        })
    }

    /// Fails with `EPERM` unless the open file or folder is in one of these places.
    pub(crate) fn check(&self, file: impl AsFd) -> io::Result<()> {
        if fs::fstat(&file)?.st_dev == self.tmpfs_device
            || self.overlay_mounts.contains(&mount_of(&file, "")?)
        {
            return Ok(());
        }
        Err(Errno::PERM)
    }
}
