//! Finds out what the processes of a tree are waiting for.
//!
//! `reading` copies what `/proc` shows into a `snapshot`, which is plain data. `analysis` makes no
//! system call, and turns a snapshot into each process's wait and a sentence about the whole.

mod analysis;
mod input_watch;
mod reading;
mod snapshot;

use std::time::Duration;

use boundary_report::Cause;

pub use self::analysis::Findings;
pub(crate) use self::input_watch::InputWatch;
use crate::tree::Tree;

/// Examines a tree, and returns within `time`. `cause` is that of the stop that is about to begin.
pub fn examine(tree: &Tree, cause: Option<Cause>, time: Duration) -> Findings {
    analysis::findings(&reading::take_snapshot(tree, time), cause)
}
