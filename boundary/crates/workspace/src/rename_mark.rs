//! Tells a reader of a live workspace that the sandbox's helper is renaming a folder.
//!
//! That rename takes many steps, and pausing the commands does not pause the helper. The mark is a
//! record lock on `workspace.lock`, so it ends with a helper that is killed. It is independent of
//! the `flock` on the same file.

use std::os::fd::BorrowedFd;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};

pub(crate) fn set(use_lock: BorrowedFd<'_>, is_renaming: bool) {
    let operation = if is_renaming {
        FlockOperation::NonBlockingLockShared
    } else {
        FlockOperation::NonBlockingUnlock
    };
    // A rename must not fail because the kernel has no room for a lock.
    let _ = fcntl_lock(use_lock, operation);
}

pub(crate) fn is_set(use_lock: BorrowedFd<'_>) -> bool {
    let whole_file = Flock::from(FlockType::WriteLock);
    matches!(fcntl_getlk(use_lock, &whole_file), Ok(Some(_)))
}
