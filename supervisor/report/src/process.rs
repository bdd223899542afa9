//! Describes the processes that a report lists.

use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

/// A process that `boundary` had to end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Leftover {
    /// The kernel's name for it, at most 15 bytes.
    pub name: String,
    /// The last signal that it had to be sent.
    pub ended_by: Signal,
}

/// A process that KILL did not end in time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Survivor {
    /// The kernel's name for it.
    pub name: String,
    /// Its PID as the command saw it.
    pub pid: i32,
    /// Its state, in the letters of `ps`: `D` is uninterruptible sleep.
    pub state: char,
}
