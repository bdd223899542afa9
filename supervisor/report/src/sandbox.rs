//! Describes the sandbox that confined a command.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The sandbox as it was enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SandboxReport {
    /// What was to happen if a layer could not be enforced.
    pub mode: SandboxMode,
    /// The layers that were in force.
    pub layers: Vec<SandboxLayer>,
    /// The layers that could not be enforced.
    pub missing: Vec<Gap>,
}

/// What happens when a layer cannot be enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    /// A missing layer is an error, except for `unix_sockets` and for the overlays in the home.
    Default,
    /// Every missing layer is an error.
    Strict,
    /// The command runs, and the report lists the missing layers.
    BestEffort,
}

/// One part of a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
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
    /// No new privileges, and no capabilities but those of root inside an image.
    Capabilities,
    /// The allow-list of variables and descriptors.
    Environment,
    /// The system-call filter.
    Seccomp,
    /// Landlock's rules on writing.
    Landlock,
    /// Landlock's refusal of Unix sockets in folders that are only readable.
    UnixSockets,
    /// A later release wrote a layer that this one does not know.
    #[serde(other)]
    Unknown,
}

/// A layer that could not be enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    /// The layer that is missing.
    pub layer: SandboxLayer,
    /// Why it could not be enforced.
    pub reason: String,
}

impl fmt::Display for SandboxLayer {
    /// Writes the name that JSON uses.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
