//! Describes how the limits of a run were enforced.

use serde::{Deserialize, Serialize};

/// How each limit was enforced; null for those that were not asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LimitsReport {
    /// What enforced `--memory`.
    pub memory: Option<Enforcement>,
    /// What enforced `--pids`.
    pub pids: Option<Enforcement>,
    /// What enforced `--cpus`.
    pub cpus: Option<Enforcement>,
    /// What enforced `--cpu-time`.
    pub cpu_time: Option<Enforcement>,
}

/// What enforces a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforcement {
    /// A cgroup v2 group holds the tree.
    Cgroup,
    /// `boundary` samples the usage, so a short peak can escape it.
    Watchdog,
    /// The PID namespace has a highest PID of its own.
    PidMax,
    /// `RLIMIT_NPROC` is set, which counts the user's other processes too.
    Rlimit,
    /// A later release wrote a mechanism that this one does not know.
    #[serde(other)]
    Unknown,
}
