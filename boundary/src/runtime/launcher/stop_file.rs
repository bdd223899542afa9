//! A file whose existence asks for a stop.
//!
//! Existence is a state and not an event, so the request cannot come too early or be missed. The kernel's
//! notification only makes it prompt: a slow poll covers network file systems and folders that are replaced.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_sys::descriptor::signal_on_name_changes;
use boundary_sys::error::Step;
use boundary_sys::signal::Signal;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};

use crate::error::Result;

const POLL_WHILE_NOTIFIED: Duration = Duration::from_millis(100);
const POLL_ALONE: Duration = Duration::from_millis(20);

pub struct StopFile {
    pub path: PathBuf,
    notifier: Option<OwnedFd>,
    needs_polling: bool,
}

impl StopFile {
    /// Refuses a path at which we could never see a file. Its folder need not exist yet.
    pub fn watch(path: PathBuf) -> Result<Self> {
        let notifier = notify(folder_of(&path)).ok();
        let visible = fs::lstat(&path).map(drop).or_else(|errno| {
            if errno == Errno::NOENT {
                Ok(())
            } else {
                Err(errno)
            }
        });
        visible.step_with(|| format!("watch for the stop file {path:?}"))?;
        Ok(Self {
            path,
            notifier,
            needs_polling: true,
        })
    }

    pub fn exists(&self) -> bool {
        fs::lstat(&self.path).is_ok()
    }

    /// For a folder that is held open, and so cannot be replaced. On a local file system that needs no polling.
    pub fn in_fixed_folder(self) -> Self {
        const LOCAL: [fs::FsWord; 4] = [0x0102_1994, 0xEF53, 0x5846_5342, 0x9123_683E]; // tmpfs, ext4, XFS, Btrfs
        let is_local = |folder| {
            fs::fstatfs(folder).is_ok_and(|file_system| LOCAL.contains(&file_system.f_type))
        };
        Self {
            needs_polling: !self.notifier.as_ref().is_some_and(is_local),
            ..self
        }
    }

    pub fn renew(&mut self) {
        self.notifier = notify(folder_of(&self.path)).ok();
    }

    pub fn look_again_at(&self) -> Option<Instant> {
        let pause = if self.notifier.is_some() {
            POLL_WHILE_NOTIFIED
        } else {
            POLL_ALONE
        };
        self.needs_polling.then(|| Instant::now() + pause)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Wakes this process with a signal whenever a name comes or goes in the folder.
pub fn notify(folder: &Path) -> io::Result<OwnedFd> {
    let folder = fs::open(
        folder,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    signal_on_name_changes(&folder, Signal::IO).map(|()| folder)
}
