//! Converts the failures of nix and of the C library into rustix's `Errno`.

use rustix::io::{self, Errno};

pub(crate) fn from_nix(errno: nix::errno::Errno) -> Errno {
    // nix turns a number that it does not know into 0, which rustix would panic on.
    Errno::from_io_error(&errno.into()).unwrap_or(Errno::IO)
}

/// Returns the `errno` of the C library call that has just failed.
pub(crate) fn last_errno() -> Errno {
    Errno::from_raw_os_error(nix::errno::Errno::last_raw())
}

/// Turns the C convention of -1 and `errno` into a result.
pub(crate) fn check<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) {
        Err(last_errno())
    } else {
        Ok(returned)
    }
}
