//! The system calls that have no safe wrapper. All of this crate's `unsafe` is below here.

#![allow(unsafe_code)]

pub mod descriptor;
pub mod error;
pub mod exit;
pub mod kernel_file;
pub mod namespace;
pub mod poll;
pub mod process;
pub mod sandbox;
pub mod signal;
pub mod signals;

use rustix::io::{self, Errno};

fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::INVAL)
}

/// Turns the C convention of -1 and `errno` into a result.
pub fn check<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) {
        Err(last_errno())
    } else {
        Ok(returned)
    }
}
