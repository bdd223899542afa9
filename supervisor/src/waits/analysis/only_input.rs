//! Decides whether nothing but input can make a tree go on.

use super::thread_waits::TreeIndex;
use super::wait::{OtherEnd, ProcessWaits, Wait};
use crate::waits::snapshot::Snapshot;

/// Returns true if a thread waits for input, and every other waits for that or for the tree itself.
pub(in crate::waits) fn waits_only_for_input(snapshot: &Snapshot) -> bool {
    let index = TreeIndex::new(snapshot);
    let mut has_reader = false;
    for (position, member) in snapshot.members.iter().enumerate() {
        let waits = ProcessWaits::new(&index, member);
        if !is_passive(&waits) {
            return false;
        }
        // A terminal that a member has made gets its input from within the tree.
        if position == 0 || !index.has_own_terminal() {
            has_reader |= waits
                .0
                .iter()
                .flatten()
                .any(|it| matches!(it, Wait::Input(_)));
        }
    }
    snapshot.is_complete && has_reader
}

fn is_passive(waits: &ProcessWaits) -> bool {
    // A runtime keeps timed threads of its own. They count only if the main thread waits for one.
    let main_waits_for_threads = matches!(waits.of_threads().next(), Some(Wait::Thread { .. }));
    for (position, of_thread) in waits.0.iter().enumerate() {
        let may_be_timed = position > 0 && !main_waits_for_threads;
        for wait in of_thread {
            let is_passive = match wait {
                Wait::Input(_) | Wait::Child(_) | Wait::Pipe(_, OtherEnd::Members(_)) => true,
                Wait::Thread { is_timed: false } => true,
                Wait::Thread { is_timed: true } | Wait::Timer => may_be_timed,
                _ => false,
            };
            if !is_passive {
                return false;
            }
        }
    }
    true
}
