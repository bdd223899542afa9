//! Decides whether nothing but input can make a tree go on.

use super::process_waits::ProcessWaits;
use super::tree_index::TreeIndex;
use super::wait::{OtherEnd, Wait};
use crate::waits::snapshot::Snapshot;

/// Returns true if a thread waits for input, and every other waits for that or for the tree itself.
pub(in crate::waits) fn waits_only_for_input(snapshot: &Snapshot) -> bool {
    let index = TreeIndex::new(snapshot);
    let mut has_reader = false;
    for (position, member) in snapshot.members.iter().enumerate() {
        // A terminal that a member has made gets its input from within the tree.
        let has_outside_input = position == 0 || !index.has_own_terminal();
        if member.threads.is_empty() {
            return false;
        }
        for wait in ProcessWaits::new(&index, member).all() {
            match wait {
                Wait::Input(_) => has_reader |= has_outside_input,
                Wait::Child(_)
                | Wait::Pipe(_, OtherEnd::Members(_))
                | Wait::Thread { is_timed: false } => {}
                // A runtime's idle timer cannot be told from a thread that sleeps before its work.
                _ => return false,
            }
        }
    }
    snapshot.is_complete && has_reader
}
