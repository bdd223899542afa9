//! The C `main` of a program that must see its process exactly as the caller left it.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

/// Defines the C `main` of a `#![no_main]` program. It calls the given function with the arguments.
///
/// This bypasses Rust's own start-up, which ignores SIGPIPE and reopens the descriptors 0 to 2 if
/// they are closed.
#[macro_export]
macro_rules! entry_point {
    ($run:path) => {
        // SAFETY: `no_main` leaves this name free. Without it the program fails to compile.
        #[unsafe(no_mangle)]
        extern "C" fn main(
            argc: ::std::ffi::c_int,
            argv: *const *const ::std::ffi::c_char,
        ) -> ::std::ffi::c_int {
            // SAFETY: the C runtime passes `argc` strings, which last as long as the process.
            $run(unsafe { $crate::entry_point::arguments(argc, argv) })
        }
    };
}

/// Copies the arguments of the C `main`. Only [`entry_point!`] calls this.
///
/// # Safety
///
/// `argv` must point to `argc` pointers, each to a string that ends in NUL.
#[doc(hidden)]
pub unsafe fn arguments(argc: c_int, argv: *const *const c_char) -> Vec<OsString> {
    let mut arguments = Vec::with_capacity(argc as usize);
    for index in 0..argc as usize {
        // SAFETY: the caller guarantees a string at every index below `argc`.
        let argument = unsafe { CStr::from_ptr(*argv.add(index)) };
        arguments.push(OsStr::from_bytes(argument.to_bytes()).to_owned());
    }
    arguments
}
