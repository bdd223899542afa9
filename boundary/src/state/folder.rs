//! Opens a state folder, and gives access to its entries.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use boundary_report::Report;
use boundary_supervisor::descriptors::proc_fd_path;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::entries::{JOBS, LOCK, REPORT, STOP, WORKSPACE, read_report_in};
use super::jobs::JobFiles;
use super::lock::{FolderLock, LockHolder};
use super::{control_socket, names};
use crate::error::{Result, refuse};

/// We wait this long for another process to release the lock on the folder itself.
const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// An open state folder that belongs to our user.
///
/// Entries are reached through the descriptor, so renaming the folder does not redirect them.
pub(crate) struct StateFolder {
    /// This is the absolute path under which the folder was opened.
    pub(crate) path: PathBuf,
    pub(super) fd: OwnedFd,
}

impl StateFolder {
    /// Opens the folder, or returns `None` if it does not exist.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let fd = match fs::open(path, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            result => result.step_with(|| format!("open the state folder {path:?}"))?,
        };
        let owner = fs::fstat(&fd).step("examine the state folder")?.st_uid;
        if owner != geteuid().as_raw() {
            refuse!(
                "the state folder {path:?} belongs to uid {owner}; run as that user, or name a \
                 folder of your own"
            );
        }
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Some(Self { path, fd }))
    }

    /// Opens the folder, and creates it first if it does not exist.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        names::create_private(path)?;
        let Some(folder) = Self::open(path)? else {
            refuse!("the state folder {path:?} was removed at once")
        };
        Ok(folder)
    }

    /// Returns a path to an entry that is short, however long the folder's own path is.
    pub(crate) fn entry(&self, name: &str) -> PathBuf {
        self.short_path().join(name)
    }

    pub(super) fn short_path(&self) -> PathBuf {
        proc_fd_path(&self.fd)
    }

    /// Opens an entry without following a symbolic link. A file that this creates is private.
    pub(super) fn open_entry(&self, name: &str, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        fs::openat(&self.fd, name, flags, Mode::RUSR | Mode::WUSR)
    }

    /// Keeps any new boundary from taking the folder until the result is dropped.
    pub(crate) fn lock_shared(&self) -> Result<FolderLock> {
        self.lock_folder(FlockOperation::NonBlockingLockShared)
    }

    /// Also keeps clients from looking for the holder until the result is dropped.
    pub(super) fn lock_exclusive(&self) -> Result<FolderLock> {
        self.lock_folder(FlockOperation::NonBlockingLockExclusive)
    }

    fn lock_folder(&self, operation: FlockOperation) -> Result<FolderLock> {
        // A lock lasts as long as its open file, so it needs one that is not `self.fd`.
        let reopened = self
            .open_entry(".", OFlags::RDONLY)
            .step("open the state folder")?;
        match FolderLock::acquire(reopened, operation, FOLDER_LOCK_TIMEOUT) {
            Err(Errno::AGAIN) => refuse!(
                "another process has had {:?} locked for {FOLDER_LOCK_TIMEOUT:?}; is it suspended?",
                self.path
            ),
            result => Ok(result.step("lock the state folder")?),
        }
    }

    /// Returns the boundary that is live in this folder, if there is one. The folder must be
    /// locked, because a new boundary creates its lock file before it locks that file.
    pub(crate) fn holder(&self, _: &FolderLock) -> Result<Option<LockHolder>> {
        match self.open_lock() {
            Ok(lock_file) => Ok(LockHolder::of(lock_file)),
            Err(error) if error.is(Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Opens the lock file without locking it.
    pub(crate) fn open_lock(&self) -> Result<OwnedFd, StepError> {
        self.open_entry(LOCK, OFlags::RDONLY | OFlags::NONBLOCK)
            .step_with(|| format!("open the lock in {:?}", self.path))
    }

    /// Connects to the control socket, or returns `None` if nobody listens.
    pub(crate) fn connect(&self) -> Result<Option<OwnedFd>> {
        match control_socket::connect(&self.short_path()) {
            Ok(socket) => Ok(Some(socket)),
            Err(Errno::NOENT | Errno::CONNREFUSED) => Ok(None),
            Err(errno) => {
                let step = format!("connect to the boundary at {:?}", self.path);
                Err(StepError::new(step, errno).into())
            }
        }
    }

    /// Creates the stop file. The folder must be locked, so that the file stops no successor.
    pub(super) fn write_stop_file(&self, _: &FolderLock) -> Result<()> {
        self.open_entry(STOP, OFlags::WRONLY | OFlags::CREATE)
            .step("write the stop file")?;
        Ok(())
    }

    /// Returns the final report of the latest boundary, if it has written one.
    pub(super) fn report(&self) -> Option<Report> {
        read_report_in(&self.fd, REPORT)
    }

    /// Notes the workspace of the boundary that has just taken the folder, for clients that come later.
    pub(crate) fn set_workspace(&self, name: Option<&OsStr>) -> Result<()> {
        let _ = fs::unlinkat(&self.fd, WORKSPACE, fs::AtFlags::empty());
        if let Some(name) = name {
            fs::symlinkat(name, &self.fd, WORKSPACE)
                .step("note the workspace in the state folder")?;
        }
        Ok(())
    }

    pub(crate) fn workspace(&self) -> Option<String> {
        fs::readlinkat(&self.fd, WORKSPACE, Vec::new())
            .ok()?
            .into_string()
            .ok()
    }

    pub(crate) fn jobs(&self) -> rustix::io::Result<JobFiles> {
        let folder = self.open_entry(JOBS, OFlags::RDONLY | OFlags::DIRECTORY)?;
        Ok(JobFiles(folder))
    }
}
