//! Replaces this process with another program, and reads the environment that it may pass on.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use rustix::io::Errno;

use crate::errno::last_errno;

unsafe extern "C" {
    pub(super) static mut environ: *const *const c_char;
}

/// The arguments and environment of a program, laid out ahead of time.
///
/// nix's `execvpe` would allocate these arrays in the `vfork` child, and would search our own PATH.
pub struct ExecArgs<'a> {
    program: &'a CStr,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    env: &'a [CString],
}

impl<'a> ExecArgs<'a> {
    /// Lays out the arrays. `argv` includes the program's own name.
    pub fn new(program: &'a CStr, argv: &'a [CString], env: &'a [CString]) -> Self {
        Self {
            program,
            argv: null_terminated(argv),
            envp: null_terminated(env),
            env,
        }
    }

    /// Returns the size of the stack on which [`Self::exec`] can run.
    ///
    /// `execvp` keeps a path there, and a copy of the arguments if it must hand a script to `sh`.
    pub fn stack_needed(&self) -> usize {
        96 * 1024 + size_of_val(self.argv.as_slice())
    }

    /// Executes the program by the same library call as `env`. It returns only on failure.
    ///
    /// Each item of `replaced` takes the place of the variable at its index. Nothing is allocated.
    pub fn exec<'b>(&mut self, replaced: impl Iterator<Item = (usize, &'b CStr)>) -> Errno {
        // An earlier call may have left pointers to replacements that no longer exist.
        for (slot, variable) in self.envp.iter_mut().zip(self.env) {
            *slot = variable.as_ptr();
        }
        for (index, variable) in replaced {
            if index < self.env.len() {
                self.envp[index] = variable.as_ptr();
            }
        }
        // SAFETY: both arrays end in null and point to live strings. `execvp` looks for PATH in
        // `environ`, which no other thread uses. It is put back here on failure, and by `vfork` for
        // a parent that shares it.
        unsafe {
            let own_environ = environ;
            environ = self.envp.as_ptr();
            libc::execvp(self.program.as_ptr(), self.argv.as_ptr());
            environ = own_environ;
        }
        last_errno()
    }
}

fn null_terminated(strings: &[CString]) -> Vec<*const c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

/// Returns the environment byte for byte, with the malformed entries that `std` would drop.
///
/// Duplicates are kept too.
pub fn environment() -> Vec<CString> {
    let mut entries = Vec::new();
    // SAFETY: `environ` is an array of C strings that ends in null, and no other thread changes it.
    unsafe {
        let mut entry = environ;
        while !(*entry).is_null() {
            entries.push(CStr::from_ptr(*entry).to_owned());
            entry = entry.add(1);
        }
    }
    entries
}
