//! The options that concern the command's output.

use serde::{Deserialize, Serialize};

/// The largest cap. It is bounded because half of a cap is held in memory.
pub const MAX_OUTPUT_CAP: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputPolicy {
    /// At most this many bytes of each stream are delivered.
    pub cap: Option<usize>,
    /// The command gets a pseudo-terminal as its descriptors 0 to 2.
    pub tty: bool,
}
