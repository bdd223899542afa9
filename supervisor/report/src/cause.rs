//! Names what can end a run.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What ended a run. When several things happen, the first one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The main process ended by itself, or of a signal that `boundary` did not send.
    Exited,
    /// `boundary` received TERM, or a signal named by `--stop-on`.
    Signal,
    /// The stop file appeared.
    StopFile,
    /// The wall-clock deadline passed.
    Timeout,
    /// There was no output for too long.
    IdleTimeout,
    /// The calling process died.
    ParentDied,
    /// The outermost process was killed.
    LauncherLost,
    /// An inner layer was killed, or stopped answering.
    SupervisorLost,
    /// The tree used too much memory.
    MemoryLimit,
    /// The tree used up its CPU time.
    CpuLimit,
    /// The command never ran.
    StartFailed,
    /// The tree did nothing for too long but wait for input.
    InputTimeout,
    /// A later release wrote a cause that this one does not know.
    #[serde(other)]
    Unknown,
}

impl Cause {
    /// Returns whether a budget of time ran out. It is false for an unknown cause.
    pub fn is_deadline(self) -> bool {
        matches!(
            self,
            Self::Timeout | Self::IdleTimeout | Self::InputTimeout | Self::CpuLimit
        )
    }

    /// Returns whether the run used up something that it was allowed, be that time or memory.
    pub fn is_deadline_or_limit(self) -> bool {
        self.is_deadline() || self == Self::MemoryLimit
    }
}

impl fmt::Display for Cause {
    /// Writes the name that JSON uses.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
