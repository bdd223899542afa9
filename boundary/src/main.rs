//! The `boundary` program.

// Rust's own start-up ignores SIGPIPE and reopens closed descriptors, and the command must inherit both as they were.
#![no_main]
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

// SAFETY: `no_main` leaves this name free.
#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `argc` strings, which last as long as the process.
    let argument = |index| unsafe { CStr::from_ptr(*argv.add(index)) };
    boundary::main(
        (0..argc as usize)
            .map(|index| OsStr::from_bytes(argument(index).to_bytes()).into())
            .collect(),
    )
}
