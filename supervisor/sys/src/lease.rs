//! Asks the kernel whether anyone has a file open for writing. Neither nix nor rustix wraps leases.

use std::os::fd::{AsRawFd, BorrowedFd};

use crate::errno::check;

/// The libc crate lacks this name for some targets.
const F_SETSIG: libc::c_int = 10;

/// Returns true only if no descriptor and no mapping can write to the file. The caller must own the
/// file, and have it open for reading only.
pub fn has_no_writer(file: BorrowedFd<'_>) -> bool {
    let control = |command, argument: libc::c_int| {
        // SAFETY: each of the commands below takes an integer, and involves no memory.
        check(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) }).is_ok()
    };
    // A writer that comes while we hold the lease causes a signal, and this one does no harm.
    control(F_SETSIG, libc::SIGURG)
        && control(libc::F_SETLEASE, libc::F_RDLCK)
        && control(libc::F_SETLEASE, libc::F_UNLCK)
}
