//! Spaces out the checks for processes that cannot act on the stop signal.
//!
//! The kernel tells only a parent that its child is suspended, so someone has to look.

use std::time::{Duration, Instant};

/// Most trees are gone by then, and so cost no check.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_millis(50);
/// A grace without an end is checked for this long. The command may survive its signal and run on
/// for days, and a later suspension is then what somebody wanted.
const ENDLESS_GRACE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StuckChecks {
    signalled_at: Instant,
    next: Instant,
}

impl StuckChecks {
    /// Returns the schedule that follows a stop signal at `now`.
    pub(super) fn begin(now: Instant) -> Self {
        Self {
            signalled_at: now,
            next: now + FIRST_PAUSE,
        }
    }

    /// Returns when the next check is due, in a grace that ends at `kill_at`, if ever.
    pub(super) fn due_at(self, kill_at: Option<Instant>) -> Option<Instant> {
        if kill_at.is_none() && self.next > self.signalled_at + ENDLESS_GRACE_LIMIT {
            return None;
        }
        Some(self.next)
    }

    pub(super) fn note_check(&mut self, now: Instant) {
        self.next = now + PAUSE;
    }
}
