//! Names the ways of holding a process tree.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What keeps a tree from escaping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Containment {
    /// `boundary` is PID 1 of the container's PID namespace.
    Init,
    /// The tree runs in a new PID namespace.
    Namespace,
    /// `boundary` adopts orphans, and signals its descendants until none is left.
    Subreaper,
}

impl fmt::Display for Containment {
    /// Writes the name that JSON uses.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
