//! Checks that the layer below keeps its deadlines. Like the lifecycle, it is a pure state machine.
//!
//! The launcher watches the boundary process this way, and the boundary process each supervisor.
//! The watcher shows its [`Backstop`] every order that goes down and every notice that comes up.
//!
//! A layer that is late may be frozen or merely starved. So the first intervention only kills the
//! tree for it, which is right in both cases. The layer itself is killed only if it stays silent
//! long after that.

#![forbid(unsafe_code)]

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use boundary_report::Cause;
use boundary_sys::poll::earliest;

use crate::message::{Notice, Order};
use crate::policy::{Leftovers, MAX_DURATION, StopPolicy};

/// How late the layer below may be. A higher layer allows more, so that the lower one acts first.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The layer may send KILL this much too late.
    late_kill: Duration,
    /// The layer may stay silent for this long when a notice is due.
    silence: Duration,
}

impl Allowance {
    /// The boundary process allows a supervisor this much.
    pub const FOR_SUPERVISOR: Self = Self {
        late_kill: Duration::from_millis(250),
        silence: Duration::from_secs(2),
    };
    /// The launcher allows the boundary process this much.
    pub const FOR_BOUNDARY: Self = Self {
        late_kill: Duration::from_millis(400),
        silence: Duration::from_secs(4),
    };
}

/// What the watcher must do about a late layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intervention {
    /// KILL the command's processes, and tell the layer below that this is why they died.
    KillTree(Cause),
    /// KILL the layer below.
    Abandon,
}

/// What the backstop waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expecting {
    /// The command runs, and nothing is due before its timeout, if it has one.
    Timeout(Option<Instant>),
    /// A stop has begun, and the layer below must send KILL by this time, if ever.
    Kill {
        by: Option<Instant>,
        /// The time is an estimate until the layer below announces its grace, or an order fixes it.
        is_estimate: bool,
    },
    /// The watcher has killed the tree, and the layer below must show that it has noticed.
    SignOfLife { by: Instant },
    /// The tree is dying or gone, and the layer below must send its final report.
    FinalReport { by: Instant },
    /// The command exited by itself. Its reader may take as long as it likes, until a stop.
    Reader,
    /// The layer below has finished, or has been abandoned.
    Nothing,
}

/// One layer's watch on the layer below it.
#[derive(Clone, Debug)]
pub struct Backstop {
    policy: StopPolicy,
    allowance: Allowance,
    expecting: Expecting,
    cause: Option<Cause>,
    /// This is set once a stop has been ordered, and not merely inferred from the clock.
    has_ordered_stop: bool,
}

impl Backstop {
    /// Returns the watch on a command that starts at `now`.
    pub fn new(policy: StopPolicy, allowance: Allowance, now: Instant) -> Self {
        Self {
            policy,
            allowance,
            expecting: Expecting::Timeout(policy.timeout.map(|timeout| now + timeout)),
            cause: None,
            has_ordered_stop: false,
        }
    }

    /// Returns the first cause of a stop that this layer knows of.
    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    /// Returns when the watcher must next call [`Self::tick`].
    pub fn wake_at(&self) -> Option<Instant> {
        match self.expecting {
            Expecting::Timeout(by) | Expecting::Kill { by, .. } => by,
            Expecting::SignOfLife { by } | Expecting::FinalReport { by } => Some(by),
            Expecting::Reader | Expecting::Nothing => None,
        }
    }

    /// Notes an order that is on its way down.
    pub fn note_order(&mut self, order: Order, now: Instant) {
        if !matches!(order, Order::Forward(..) | Order::Resize(_)) {
            self.has_ordered_stop = true;
        }
        self.expect_obedience(order, now);
    }

    /// Notes a notice that is on its way up.
    pub fn note_notice(&mut self, notice: &Notice, now: Instant) {
        if self.has_ended_in_time(notice) && self.is_provisional() {
            if !self.has_ordered_stop {
                self.cause = None;
                self.expecting = Expecting::Timeout(None);
            }
            return;
        }
        match *notice {
            Notice::Stopping(cause, grace) => self.note_grace(cause, grace, now),
            Notice::Draining if self.cause.is_none() => self.expecting = Expecting::Reader,
            Notice::Killing | Notice::Draining => self.expect_final_report(now),
            Notice::Finished(_) => self.expecting = Expecting::Nothing,
            _ => {}
        }
    }

    /// Returns what the watcher must do now, if the layer below is late.
    pub fn tick(&mut self, now: Instant) -> Option<Intervention> {
        if now < self.wake_at()? {
            return None;
        }
        match self.expecting {
            // The grace counts from now. If every layer was paused together, the command has not
            // had any of it yet.
            Expecting::Timeout(_) => {
                self.expect_obedience(Order::Stop(Cause::Timeout, self.policy.signal), now);
                None
            }
            Expecting::Kill { .. } => {
                self.note_intervention(now);
                Some(Intervention::KillTree(self.cause.unwrap_or(Cause::Exited)))
            }
            _ => {
                self.expecting = Expecting::Nothing;
                Some(Intervention::Abandon)
            }
        }
    }

    /// Notes that the watcher has finished killing the tree. The time that this took does not count
    /// against the layer below.
    pub fn note_intervention(&mut self, now: Instant) {
        let by = now + self.allowance.silence;
        self.expecting = Expecting::SignOfLife { by };
    }

    /// Expects what the layer below must do on this order.
    fn expect_obedience(&mut self, order: Order, now: Instant) {
        let (cause, delay, grace) = match order {
            Order::Stop(cause, _) => (cause, self.policy.delay_for(cause), self.policy.grace),
            Order::ShutDown(shutdown) => (shutdown.cause, Duration::ZERO, Some(shutdown.grace)),
            Order::Kill(cause) => (cause, Duration::ZERO, Some(Duration::ZERO)),
            Order::Forward(..) | Order::Resize(_) => return,
        };
        self.cause.get_or_insert(cause);
        // The allowance covers only the usual time for examining the tree, and KILL has none.
        let examination = match order {
            Order::Kill(_) => Duration::ZERO,
            _ => self.policy.extra_diagnosis_time(cause),
        };
        let by = self.kill_deadline(now + delay + examination, grace);
        match (self.expecting, order) {
            (Expecting::Timeout(_), _) => {
                let is_estimate = !matches!(order, Order::Kill(_));
                self.expecting = Expecting::Kill { by, is_estimate };
            }
            // A shutdown or a KILL can cut a stop short, and a second request cannot.
            (Expecting::Kill { by: earlier, .. }, Order::ShutDown(_) | Order::Kill(_)) => {
                self.expecting = Expecting::Kill {
                    by: earliest([earlier, by]),
                    is_estimate: false,
                };
            }
            // A limit ends the stop delay, so the grace begins now at the latest.
            (Expecting::Kill { by: earlier, .. }, _)
                if delay.is_zero() && self.is_provisional() =>
            {
                self.expecting = Expecting::Kill {
                    by: earliest([earlier, by]),
                    is_estimate: true,
                };
            }
            (Expecting::Reader, _) => self.expect_final_report(now),
            _ => {}
        }
    }

    /// Notes that the layer below has begun a grace period. Once one has a fixed end, it stays.
    fn note_grace(&mut self, cause: Cause, grace: Option<Duration>, now: Instant) {
        if cause != Cause::Exited {
            self.cause.get_or_insert(cause);
        }
        let has_no_end = matches!(self.expecting, Expecting::Kill { by: None, .. });
        if self.is_provisional() || has_no_end {
            self.expecting = Expecting::Kill {
                by: self.kill_deadline(now, grace),
                is_estimate: false,
            };
        }
    }

    fn expect_final_report(&mut self, now: Instant) {
        let by = now + self.policy.kill_wait + self.allowance.silence;
        self.expecting = Expecting::FinalReport { by };
    }

    /// Returns when the layer below is too late with KILL, for a grace period that starts then.
    fn kill_deadline(&self, start: Instant, grace: Option<Duration>) -> Option<Instant> {
        // The grace may have come over a socket, and must not overflow the clock.
        Some(start + grace?.min(MAX_DURATION) + self.allowance.late_kill)
    }

    /// Returns whether the expectation is this layer's own guess, which a notice may correct.
    fn is_provisional(&self) -> bool {
        match self.expecting {
            Expecting::Timeout(_) => true,
            Expecting::Kill { is_estimate, .. } => is_estimate,
            _ => false,
        }
    }

    /// Returns whether the notice shows that the main process ended before its timeout, and that
    /// its leftovers may live on.
    fn has_ended_in_time(&self, notice: &Notice) -> bool {
        match notice {
            Notice::Released(final_report) => final_report.report.has_main_ended(),
            Notice::Draining => self.policy.leftovers == Leftovers::Keep,
            _ => false,
        }
    }
}
