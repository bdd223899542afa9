//! Defines the two locks of a state folder.
//!
//! The first is on the file `lock`. A boundary is live for exactly as long as it holds that lock,
//! so a crash leaves no stale state. Each boundary creates the file anew, so a client that has it
//! open waits for that boundary and never for a successor.
//!
//! The second is on the folder itself, and is held only briefly. A new boundary holds it
//! exclusively while it removes the old stop file, and `stop` shares it while it writes one. A stop
//! file is therefore neither removed unseen nor left for a successor.

use std::os::fd::OwnedFd;
use std::thread;
use std::time::{Duration, Instant};

use boundary_supervisor::report_sink::is_removed;
use rustix::fs::{FlockOperation, flock};
use rustix::io::{self, Errno};

const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// Holds the lock on the folder itself until it is dropped.
pub(crate) struct FolderLock {
    _folder: OwnedFd,
}

impl FolderLock {
    /// Locks the open folder, or fails with `AGAIN` after the timeout. `operation` must be one of
    /// the non-blocking ones.
    pub(super) fn acquire(
        folder: OwnedFd,
        operation: FlockOperation,
        timeout: Duration,
    ) -> io::Result<Self> {
        lock_within(&folder, operation, timeout)?;
        Ok(Self { _folder: folder })
    }
}

/// Lets a client wait for one particular boundary to release its `lock` file.
pub(crate) struct LockHolder {
    lock_file: OwnedFd,
}

impl LockHolder {
    /// Returns the holder of the open lock file, or `None` if nobody holds it.
    pub(super) fn of(lock_file: OwnedFd) -> Option<Self> {
        let holder = Self { lock_file };
        if holder.is_gone_within(Duration::ZERO) {
            return None;
        }
        Some(holder)
    }

    /// Waits for the release of the lock, and returns whether it came before the timeout.
    pub(crate) fn is_gone_within(&self, timeout: Duration) -> bool {
        let operation = FlockOperation::NonBlockingLockShared;
        lock_within(&self.lock_file, operation, timeout).is_ok()
    }

    /// Waits for the release of the lock, however long that takes.
    pub(super) fn await_gone(&self) {
        let _ = io::retry_on_intr(|| flock(&self.lock_file, FlockOperation::LockShared));
    }
}

/// Returns whether a boundary's lock file has been removed.
///
/// No client can find such a boundary, so it stops. It also writes no more reports, because the
/// folder may belong to a successor or be halfway through an `rm -r`.
pub(crate) fn is_lock_removed(lock_file: &OwnedFd) -> bool {
    is_removed(lock_file)
}

/// Retries a non-blocking `flock`. The blocking form has no time limit, and the process that holds
/// the lock may be suspended.
fn lock_within(file: &OwnedFd, operation: FlockOperation, timeout: Duration) -> io::Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        match flock(file, operation) {
            Err(Errno::AGAIN) if Instant::now() < deadline => thread::sleep(RETRY_INTERVAL),
            result => return result,
        }
    }
}
