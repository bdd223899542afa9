//! The C `main` of a program that must see its process exactly as the caller left it.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The `argv` of the C `main`, until [`mask_arguments`] takes it.
static ARGV: AtomicPtr<*mut c_char> = AtomicPtr::new(std::ptr::null_mut());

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
            // SAFETY: the C runtime passes such strings.
            $run(unsafe { $crate::entry_point::arguments(argc, argv) })
        }
    };
}

/// Copies the arguments of the C `main`. Only [`entry_point!`] calls this.
///
/// # Safety
///
/// `argv` must point to `argc` pointers and then a null one. Each must point to a writable string
/// that ends in NUL and lasts as long as the process.
#[doc(hidden)]
pub unsafe fn arguments(argc: c_int, argv: *const *const c_char) -> Vec<OsString> {
    ARGV.store(argv.cast_mut().cast(), Ordering::Relaxed);
    let mut arguments = Vec::with_capacity(argc as usize);
    for index in 0..argc as usize {
        // SAFETY: the caller guarantees a string at every index below `argc`.
        let argument = unsafe { CStr::from_ptr(*argv.add(index)) };
        arguments.push(OsStr::from_bytes(argument.to_bytes()).to_owned());
    }
    arguments
}

/// Overwrites the end of each argument with `*`, in the memory that `ps` shows. `secret_length`
/// says how many bytes of an argument to overwrite. Only the first call has an effect.
pub fn mask_arguments(secret_length: impl Fn(&[u8]) -> usize) {
    let argv = ARGV.swap(std::ptr::null_mut(), Ordering::Relaxed);
    if argv.is_null() {
        return;
    }
    for index in 0.. {
        // SAFETY: the list ends with a null pointer, and the loop ends there.
        let start = unsafe { *argv.add(index) };
        if start.is_null() {
            return;
        }
        // SAFETY: `start` points to a writable string that ends in NUL. The program works on its
        // copy of the arguments, so nothing else refers to this one.
        let argument =
            unsafe { std::slice::from_raw_parts_mut(start.cast::<u8>(), libc::strlen(start)) };
        let public_length = argument.len().saturating_sub(secret_length(argument));
        argument[public_length..].fill(b'*');
    }
}
