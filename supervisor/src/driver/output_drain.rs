//! The time between a command's outcome and its report, in which relayed output is still being delivered.

use std::time::{Duration, Instant};

use crate::lifecycle::Ending;
use crate::output::Relay;
use boundary_sys::poll::earliest;

/// After a stop, a reader that takes nothing for this long has stalled.
const STALL: Duration = Duration::from_millis(500);
/// After a stop, the most that a slow reader gets in all. The layers above allow for more.
const HURRIED_LIMIT: Duration = Duration::from_millis(1500);

pub struct OutputDrain {
    pub ending: Ending,
    /// The command's own deadline, which a reader may not overrun either.
    deadline: Option<Instant>,
    hurry: Option<Hurry>,
}

struct Hurry {
    since: Instant,
    last_progress: (Instant, u64),
}

impl OutputDrain {
    pub fn new(ending: Ending, deadline: Option<Instant>) -> Self {
        Self {
            ending,
            deadline,
            hurry: None,
        }
    }

    /// There has been a stop, so the reader no longer has all the time that it likes.
    pub fn hurry(&mut self, now: Instant) {
        self.deadline = None;
        self.hurry.get_or_insert(Hurry {
            since: now,
            last_progress: (now, 0),
        });
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let give_up_at = self
            .hurry
            .as_ref()
            .map(|hurry| (hurry.since + HURRIED_LIMIT).min(hurry.last_progress.0 + STALL));
        earliest([self.deadline, give_up_at])
    }

    pub fn is_over(&mut self, relay: &mut Relay, now: Instant) -> bool {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            relay.leave_in_pipes();
            self.hurry(now);
        }
        if let Some(hurry) = self
            .hurry
            .as_mut()
            .filter(|hurry| hurry.last_progress.1 != relay.bytes_delivered())
        {
            hurry.last_progress = (now, relay.bytes_delivered());
        }
        relay.is_delivered() || self.wake_at().is_some_and(|give_up_at| give_up_at <= now)
    }
}
