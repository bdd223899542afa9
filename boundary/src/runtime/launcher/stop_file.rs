//! Watches for a file whose existence asks for a stop.
//!
//! Existence is a state and not an event, so the request cannot come too early or be missed. The
//! kernel's notification only makes it prompt. A slow poll covers network file systems and folders
//! that are replaced.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_sys::descriptor::signal_on_name_changes;
use boundary_sys::error::{Step, StepError};
use boundary_sys::path::folder_of;
use boundary_sys::signal::Signal;
use nix::sys::statfs::{self, FsType};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io::{self, Errno};

use crate::error::Result;

const POLL_INTERVAL_WITH_NOTIFICATIONS: Duration = Duration::from_millis(100);
const POLL_INTERVAL_WITHOUT_NOTIFICATIONS: Duration = Duration::from_millis(20);

/// On these file systems every change passes through this kernel, so no notification is missed.
const LOCAL_FILE_SYSTEMS: [FsType; 4] = [
    statfs::TMPFS_MAGIC,
    statfs::EXT4_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    XFS_SUPER_MAGIC,
];

/// nix does not define this number for musl.
const XFS_SUPER_MAGIC: FsType = FsType(0x5846_5342);

pub(super) struct StopFile {
    path: PathBuf,
    /// A relative path starts from this folder, because the launcher leaves its working directory.
    base: Option<OwnedFd>,
    /// This is what remains of the path after `base`.
    rest: PathBuf,
    /// The file's folder, if the kernel has agreed to notify us of changes in it.
    watched_folder: Option<OwnedFd>,
    needs_polling: bool,
}

impl StopFile {
    /// Refuses a path at which we could never see a file. Its folder need not exist yet.
    pub(super) fn watch(path: PathBuf) -> Result<Self> {
        let step = || format!("watch for the stop file {path:?}");
        let (base, rest) = open_base(&path).step_with(step)?;
        if let Err(errno) = fs::lstat(&path)
            && errno != Errno::NOENT
        {
            return Err(StepError::new(step(), errno).into());
        }
        let mut stop_file = Self {
            path,
            base,
            rest,
            watched_folder: None,
            needs_polling: true,
        };
        stop_file.renew_notifications();
        Ok(stop_file)
    }

    /// Watches a path that goes through an open folder. Such a folder cannot be replaced, so on a
    /// local file system it needs no polling.
    pub(super) fn watch_in_open_folder(path: PathBuf) -> Result<Self> {
        let mut stop_file = Self::watch(path)?;
        if let Some(folder) = &stop_file.watched_folder
            && let Ok(file_system) = statfs::fstatfs(folder)
        {
            stop_file.needs_polling = !LOCAL_FILE_SYSTEMS.contains(&file_system.filesystem_type());
        }
        Ok(stop_file)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn exists(&self) -> bool {
        fs::statat(self.base(), &self.rest, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    fn base(&self) -> BorrowedFd<'_> {
        match &self.base {
            Some(base) => base.as_fd(),
            None => CWD,
        }
    }

    /// Directs the kernel's notifications to this process.
    pub(super) fn renew_notifications(&mut self) {
        self.watched_folder = watch_folder_at(self.base(), folder_of(&self.rest)).ok();
    }

    /// Returns when to look for the file even if no notification has come.
    pub(super) fn next_check(&self) -> Option<Instant> {
        if !self.needs_polling {
            return None;
        }
        let interval = match self.watched_folder {
            Some(_) => POLL_INTERVAL_WITH_NOTIFICATIONS,
            None => POLL_INTERVAL_WITHOUT_NOTIFICATIONS,
        };
        Some(Instant::now() + interval)
    }
}

/// Opens the folder that a relative path starts from, and returns it with the rest of the path. A
/// leading `..` is taken at once, so that a file elsewhere does not keep our directory busy.
fn open_base(path: &Path) -> io::Result<(Option<OwnedFd>, PathBuf)> {
    if path.is_absolute() {
        return Ok((None, path.into()));
    }
    let mut base = PathBuf::from(".");
    let mut rest = path.strip_prefix(".").unwrap_or(path);
    while let Ok(shorter) = rest.strip_prefix("..") {
        base.push("..");
        rest = shorter;
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let base = fs::open(base, flags, Mode::empty())?;
    Ok((Some(base), Path::new(".").join(rest)))
}

/// Has the kernel send this process SIGIO whenever a name comes or goes in the folder, for as long
/// as the returned descriptor is open.
pub(crate) fn watch_folder(path: &Path) -> io::Result<OwnedFd> {
    watch_folder_at(CWD, path)
}

fn watch_folder_at(base: BorrowedFd<'_>, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = fs::openat(base, path, flags, Mode::empty())?;
    signal_on_name_changes(&folder, Signal::IO)?;
    Ok(folder)
}
