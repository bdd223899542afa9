//! The system calls of `boundary`, behind safe interfaces. All of its `unsafe` code is here.
//!
//! A call goes through rustix or nix where one of them does exactly what we need. Each raw call
//! says why it cannot. Much of this crate is sound only in a process that has a single thread.

#![allow(unsafe_code)]

pub mod descriptor;
pub mod entry_point;
pub mod error;
pub mod exit;
pub mod kernel_file;
pub mod namespace;
pub mod poll;
pub mod process;
pub mod sandbox;
pub mod signal;

use rustix::io::{self, Errno};

pub use self::signal as signals;

fn from_nix(errno: nix::errno::Errno) -> Errno {
    // nix turns a number that it does not know into 0, which rustix would panic on.
    Errno::from_io_error(&errno.into()).unwrap_or(Errno::IO)
}

/// Returns the `errno` of the C library call that has just failed.
fn last_errno() -> Errno {
    Errno::from_raw_os_error(nix::errno::Errno::last_raw())
}

/// Turns the C convention of -1 and `errno` into a result.
fn check<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) {
        Err(last_errno())
    } else {
        Ok(returned)
    }
}
