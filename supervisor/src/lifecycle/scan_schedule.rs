//! Spaces out the scans of a tree that is ending.
//!
//! The kernel does not say when a grandchild is orphaned or falls idle, so someone has to look.

use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Scans are frequent at first, when most trees end, and seldom during a long grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScanSchedule {
    began: Instant,
    /// When the next scan is due.
    pub next: Instant,
}

impl ScanSchedule {
    /// Returns the schedule that follows a first scan at `now`.
    pub fn begin(now: Instant) -> Self {
        Self {
            began: now,
            next: now + SHORTEST_PAUSE,
        }
    }

    /// Returns the schedule that follows a further scan at `now`.
    #[must_use]
    pub fn after(self, now: Instant) -> Self {
        let elapsed = now.duration_since(self.began);
        let pause = (elapsed / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Self {
            began: self.began,
            next: now + pause,
        }
    }
}
