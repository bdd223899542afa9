//! The part of a report that says what a command was confined by.

use serde::{Deserialize, Serialize};

/// The sandbox as it was enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SandboxReport {
    /// What was to happen if a layer could not be had.
    pub mode: SandboxMode,
    /// The layers that were in force.
    pub layers: Vec<SandboxLayer>,
    /// Those that were not.
    pub missing: Vec<Gap>,
}

/// What happens when a layer cannot be enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    /// It is an error, but for `unix_sockets` and for the overlays in the home.
    Default,
    /// It is an error.
    Strict,
    /// It is listed as missing.
    BestEffort,
}

/// One part of a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxLayer {
    /// The mounts: read-only, private and hidden folders.
    Files,
    /// Folders whose writes are thrown away. It is listed only when missing, and they are then read-only.
    Overlay,
    /// The PID namespace.
    Processes,
    /// The network namespace.
    Network,
    /// The IPC namespace.
    Ipc,
    /// The UTS namespace.
    Hostname,
    /// No capabilities, and no new privileges.
    Capabilities,
    /// The allow-list of variables and descriptors.
    Environment,
    /// The system-call filter.
    Seccomp,
    /// Landlock's rules on writing.
    Landlock,
    /// Landlock's refusal of Unix sockets in folders that are only readable.
    UnixSockets,
}

/// A layer that could not be enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    /// Which one.
    pub layer: SandboxLayer,
    /// Why not.
    pub reason: String,
}

/// How each limit was enforced; null for those that were not asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LimitsReport {
    /// `--memory`
    pub memory: Option<Enforcement>,
    /// `--pids`
    pub pids: Option<Enforcement>,
    /// `--cpus`
    pub cpus: Option<Enforcement>,
    /// `--cpu-time`
    pub cpu_time: Option<Enforcement>,
}

/// What enforces a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforcement {
    /// A cgroup v2 group.
    Cgroup,
    /// Sampling, which a short peak can escape.
    Watchdog,
    /// The PID namespace's own highest PID.
    PidMax,
    /// `RLIMIT_NPROC`, which counts the user's other processes too.
    Rlimit,
}
