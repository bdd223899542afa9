//! Keeps the timers that belong to a whole run and not to one phase: deadlines and the heartbeat.

use std::time::{Duration, Instant};

use boundary_report::Cause;
use boundary_sys::poll::earliest;

use crate::policy::StopPolicy;

/// The default value has no timer, and never sets one.
#[derive(Clone, Debug, Default)]
pub(super) struct Timers {
    timeout_at: Option<Instant>,
    idle_timeout: Option<Duration>,
    idle_timeout_at: Option<Instant>,
    heartbeat: Option<Duration>,
    heartbeat_at: Option<Instant>,
}

impl Timers {
    pub(super) fn start(policy: &StopPolicy, now: Instant) -> Self {
        Self {
            timeout_at: after(now, policy.timeout),
            idle_timeout: policy.idle_timeout,
            idle_timeout_at: after(now, policy.idle_timeout),
            heartbeat: policy.heartbeat,
            heartbeat_at: after(now, policy.heartbeat),
        }
    }

    /// Returns the earlier of the two deadlines.
    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest([self.timeout_at, self.idle_timeout_at])
    }

    /// Returns the cause for the earlier deadline, if it has passed.
    pub(super) fn expired(&self, now: Instant) -> Option<Cause> {
        let deadline = self.deadline();
        if !is_due(deadline, now) {
            None
        } else if deadline == self.timeout_at {
            Some(Cause::Timeout)
        } else {
            Some(Cause::IdleTimeout)
        }
    }

    pub(super) fn clear_deadlines(&mut self) {
        self.timeout_at = None;
        self.idle_timeout_at = None;
    }

    pub(super) fn restart_idle_timeout(&mut self, now: Instant) {
        self.idle_timeout_at = after(now, self.idle_timeout);
    }

    pub(super) fn heartbeat_at(&self) -> Option<Instant> {
        self.heartbeat_at
    }

    /// Returns whether a heartbeat is due, and if so schedules the next.
    pub(super) fn take_due_heartbeat(&mut self, now: Instant) -> bool {
        if !is_due(self.heartbeat_at, now) {
            return false;
        }
        self.heartbeat_at = after(now, self.heartbeat);
        true
    }
}

/// Returns when a timer of this length ends, if there is a timer.
pub(super) fn after(now: Instant, length: Option<Duration>) -> Option<Instant> {
    Some(now + length?)
}

pub(super) fn is_due(timer: Option<Instant>, now: Instant) -> bool {
    timer.is_some_and(|due| due <= now)
}
