//! Describes what the sandbox or a limit refused.

use serde::{Deserialize, Serialize};

/// The refusals of one thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Denial {
    /// The kind of thing that was refused.
    pub kind: DenialKind,
    /// The path, the host, the system call or the limit.
    pub target: String,
    /// How often it was refused.
    pub count: u64,
    /// The flag that would permit it, quoted for a shell; null if none would, or should.
    pub allow: Option<String>,
    /// Whether it looks like credentials, for which no flag is suggested.
    pub credentials: bool,
}

/// The kind of thing that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DenialKind {
    /// A path that the host has, and that the sandbox hides.
    Read,
    /// A path that could be changed outside the sandbox, or a socket that could be reached.
    Write,
    /// A name, an address or a port.
    Host,
    /// A system call.
    Syscall,
    /// More of a resource than its limit allows.
    Limit,
    /// A later release wrote a kind that this one does not know.
    #[serde(other)]
    Unknown,
}

#[doc(hidden)]
impl Denial {
    /// Returns the record of a single refusal.
    pub fn new(kind: DenialKind, target: impl Into<String>, allow: Option<String>) -> Self {
        Self {
            kind,
            target: target.into(),
            count: 1,
            allow,
            credentials: false,
        }
    }
}
