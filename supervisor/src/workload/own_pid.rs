//! Sets the variables that hold the command's own PID.
//!
//! The PID is known only in the `vfork` child, which must not allocate. So its room is reserved.

use std::ffi::CStr;
use std::io::Write;

use rustix::process::getpid;

use super::command::{Workload, value_of};

/// This many bytes hold the digits of any PID and a NUL.
const VALUE_SIZE: usize = 11;

pub(super) struct OwnPidVariables(Vec<Variable>);

struct Variable {
    index_in_env: usize,
    /// The entry is `NAME=` followed by [`VALUE_SIZE`] bytes.
    entry: Vec<u8>,
}

impl OwnPidVariables {
    pub(super) fn reserve(workload: &Workload) -> Self {
        let mut variables = Vec::new();
        for name in &workload.own_pid_variables {
            let name = name.as_bytes();
            let mut env = workload.env.iter();
            if let Some(index_in_env) = env.position(|entry| value_of(entry, name).is_some()) {
                variables.push(Variable {
                    index_in_env,
                    entry: [name, b"=", &[0; VALUE_SIZE]].concat(),
                });
            }
        }
        Self(variables)
    }

    /// Writes this process's PID into each entry, and returns them with their places in `env`.
    pub(super) fn fill_in(&mut self) -> impl Iterator<Item = (usize, &CStr)> {
        for Variable { entry, .. } in &mut self.0 {
            let value_start = entry.len() - VALUE_SIZE;
            let _ = write!(&mut entry[value_start..], "{}", getpid().as_raw_nonzero());
        }
        self.0.iter().filter_map(|variable| {
            let entry = CStr::from_bytes_until_nul(&variable.entry).ok()?;
            Some((variable.index_in_env, entry))
        })
    }
}
