//! Decides how long to wait for the caller to read the output that is left when a command is over.

use std::time::{Duration, Instant};

use crate::lifecycle::Ending;
use crate::output::Relay;

/// After a stop, a reader that takes nothing for this long has stalled.
const STALL_LIMIT: Duration = Duration::from_millis(500);
/// After a stop, a slow reader gets this long in all. The layers above allow for more.
const TOTAL_LIMIT: Duration = Duration::from_millis(1500);

pub(super) struct OutputDrain {
    pub(super) ending: Ending,
    wait: Wait,
}

enum Wait {
    /// No stop has been requested, so the reader has until the command's own deadline, if any.
    UntilDeadline(Option<Instant>),
    /// The reader has [`TOTAL_LIMIT`], and only while it keeps reading.
    Limited {
        since: Instant,
        last_progress: Instant,
        bytes_delivered: u64,
    },
}

impl OutputDrain {
    pub(super) fn new(ending: Ending, deadline: Option<Instant>) -> Self {
        Self {
            ending,
            wait: Wait::UntilDeadline(deadline),
        }
    }

    /// Starts the limits that apply after a stop. A second call does not extend them.
    pub(super) fn limit_wait(&mut self, now: Instant) {
        if let Wait::UntilDeadline(_) = self.wait {
            self.wait = Wait::Limited {
                since: now,
                last_progress: now,
                bytes_delivered: 0,
            };
        }
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        match self.wait {
            Wait::UntilDeadline(deadline) => deadline,
            Wait::Limited {
                since,
                last_progress,
                ..
            } => Some((since + TOTAL_LIMIT).min(last_progress + STALL_LIMIT)),
        }
    }

    /// Notes the reader's progress, and returns whether it has all the output or is out of time.
    pub(super) fn is_over(&mut self, relay: &mut Relay, now: Instant) -> bool {
        if let Wait::UntilDeadline(Some(deadline)) = self.wait
            && deadline <= now
        {
            relay.leave_in_pipes();
            self.limit_wait(now);
        }
        if let Wait::Limited {
            last_progress,
            bytes_delivered,
            ..
        } = &mut self.wait
            && *bytes_delivered != relay.bytes_delivered()
        {
            *last_progress = now;
            *bytes_delivered = relay.bytes_delivered();
        }
        relay.is_delivered() || self.wake_at().is_some_and(|give_up_at| give_up_at <= now)
    }
}
