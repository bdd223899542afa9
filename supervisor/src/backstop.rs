//! How a layer checks that the one below keeps its deadlines. Like the lifecycle, it makes no system call.
//!
//! A layer that is late may be frozen or merely starved. So the first step only does its work for it, by killing the
//! tree, which is right in both cases. It is given up for lost only if it stays silent long after that.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use crate::message::{Notice, Order};
use crate::policy::{Leftovers, MAX_DURATION, StopPolicy};
use boundary_report::Cause;

/// How late the layer below may be. A higher layer allows more, so that the lower one acts first.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// For sending KILL.
    slack: Duration,
    /// For any sign of life.
    patience: Duration,
}

impl Allowance {
    pub const FOR_SUPERVISOR: Self = Self {
        slack: Duration::from_millis(250),
        patience: Duration::from_secs(2),
    };
    pub const FOR_BOUNDARY: Self = Self {
        slack: Duration::from_millis(400),
        patience: Duration::from_secs(4),
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intervention {
    /// KILL the command's processes, and tell the layer below that this is why they died.
    KillTree(Cause),
    /// KILL the layer below.
    Abandon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expecting {
    /// Nothing, before the timeout.
    Timeout(Option<Instant>),
    /// KILL. `promised` is set once the time is the lower layer's own and not our estimate.
    Kill {
        by: Option<Instant>,
        promised: bool,
    },
    /// Any notice.
    Life {
        by: Instant,
    },
    Finish {
        by: Instant,
    },
    /// The reader of a finished command may take as long as it likes, until there is a stop.
    Reader,
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Backstop {
    policy: StopPolicy,
    allowance: Allowance,
    expecting: Expecting,
    cause: Option<Cause>,
    /// Whether a stop has been ordered, and not merely inferred from the clock.
    has_ordered: bool,
}

impl Backstop {
    pub fn new(policy: StopPolicy, allowance: Allowance, now: Instant) -> Self {
        let expecting = Expecting::Timeout(policy.timeout.map(|timeout| now + timeout));
        Self {
            policy,
            allowance,
            expecting,
            cause: None,
            has_ordered: false,
        }
    }

    /// The first cause that this layer knows of.
    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub fn wake_at(&self) -> Option<Instant> {
        match self.expecting {
            Expecting::Timeout(by) | Expecting::Kill { by, .. } => by,
            Expecting::Life { by } | Expecting::Finish { by } => Some(by),
            Expecting::Reader | Expecting::Nothing => None,
        }
    }

    /// Notes an order that is on its way down.
    pub fn note_order(&mut self, order: Order, now: Instant) {
        self.has_ordered |= !matches!(order, Order::Forward(..));
        self.expect(order, now);
    }

    fn expect(&mut self, order: Order, now: Instant) {
        let (cause, wait) = match order {
            Order::Stop(cause, _) => (
                cause,
                self.policy
                    .grace
                    .map(|grace| self.policy.delay_for(cause) + grace),
            ),
            Order::ShutDown(shutdown) => (shutdown.cause, Some(shutdown.grace.min(MAX_DURATION))),
            Order::Kill(cause) => (cause, Some(Duration::ZERO)),
            _ => return,
        };
        self.cause.get_or_insert(cause);
        let by = wait.map(|wait| now + wait + self.allowance.slack);
        let is_final = !matches!(order, Order::Stop(..));
        self.expecting = match self.expecting {
            Expecting::Timeout(_) => Expecting::Kill {
                by,
                promised: matches!(order, Order::Kill(_)),
            },
            Expecting::Kill { by: earlier, .. } if is_final => Expecting::Kill {
                by: boundary_sys::poll::earliest([earlier, by]),
                promised: true,
            },
            Expecting::Reader => self.finish_expected(now),
            unchanged => unchanged,
        };
    }

    /// Notes a notice that is on its way up.
    pub fn note_notice(&mut self, notice: &Notice, now: Instant) {
        if let Notice::Stopping(cause, _) = *notice {
            self.cause = self
                .cause
                .or(Some(cause).filter(|&cause| cause != Cause::Exited));
        }
        self.expecting = match (notice, self.expecting) {
            (Notice::Finished(_), _) => Expecting::Nothing,
            (
                _,
                Expecting::Timeout(_)
                | Expecting::Kill {
                    promised: false, ..
                },
            ) if self.lifts_timeout(notice) => {
                if self.has_ordered {
                    return;
                }
                self.cause = None;
                Expecting::Timeout(None)
            }
            (Notice::Draining, _) if self.cause.is_none() => Expecting::Reader,
            (Notice::Killing | Notice::Draining, _) => self.finish_expected(now),
            (
                Notice::Stopping(_, grace),
                Expecting::Timeout(_)
                | Expecting::Kill {
                    promised: false, ..
                }
                | Expecting::Kill { by: None, .. },
            ) => {
                let by = grace.map(|grace| now + grace.min(MAX_DURATION) + self.allowance.slack);
                Expecting::Kill { by, promised: true }
            }
            (_, unchanged) => unchanged,
        };
    }

    /// Whether the main process has ended in time, and what it left may live on.
    fn lifts_timeout(&self, notice: &Notice) -> bool {
        match notice {
            Notice::Released(final_report) => final_report.report.has_main_ended(),
            Notice::Draining => self.policy.leftovers == Leftovers::Keep,
            _ => false,
        }
    }

    pub fn tick(&mut self, now: Instant) -> Option<Intervention> {
        self.wake_at().filter(|&due| due <= now)?;
        match self.expecting {
            // The grace counts from now: if every layer was paused together, the command has not had it yet.
            Expecting::Timeout(_) => {
                self.expect(Order::Stop(Cause::Timeout, self.policy.signal), now);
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

    /// Killing a tree takes time, which is not the lower layer's to answer for.
    pub fn note_intervention(&mut self, now: Instant) {
        self.expecting = Expecting::Life {
            by: now + self.allowance.patience,
        };
    }

    fn finish_expected(&self, now: Instant) -> Expecting {
        Expecting::Finish {
            by: now + self.policy.kill_wait + self.allowance.patience,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use boundary_sys::signal::Signal;

    const TERM: Order = Order::Stop(Cause::Signal, Signal::TERM);

    fn interventions(backstop: &mut Backstop, start: Instant) -> Vec<(u128, Intervention)> {
        let ticks = std::iter::from_fn(|| backstop.wake_at().map(|due| (due, backstop.tick(due))));
        ticks
            .filter_map(|(due, intervention)| Some(((due - start).as_millis(), intervention?)))
            .collect()
    }

    fn watching(timeout: Option<u64>, start: Instant) -> Backstop {
        let policy = StopPolicy {
            timeout: timeout.map(Duration::from_secs),
            ..StopPolicy::default()
        };
        Backstop::new(policy, Allowance::FOR_SUPERVISOR, start)
    }

    #[test]
    fn a_silent_layer_has_its_tree_killed_and_is_then_abandoned() {
        let start = Instant::now();
        let wanted = [
            (6250, Intervention::KillTree(Cause::Timeout)),
            (8250, Intervention::Abandon),
        ];
        assert_eq!(interventions(&mut watching(Some(1), start), start), wanted);
    }

    #[test]
    fn a_second_request_extends_nothing() {
        let start = Instant::now();
        let mut backstop = watching(None, start);
        backstop.note_order(TERM, start);
        backstop.note_order(TERM, start + Duration::from_secs(3));
        assert_eq!(
            interventions(&mut backstop, start)[0],
            (5250, Intervention::KillTree(Cause::Signal))
        );
    }

    #[test]
    fn a_layer_that_has_sent_kill_gets_the_whole_wait() {
        let start = Instant::now();
        let mut backstop = watching(None, start);
        backstop.note_order(TERM, start);
        backstop.note_notice(&Notice::Killing, start + Duration::from_secs(5));
        assert_eq!(
            interventions(&mut backstop, start),
            [(17_000, Intervention::Abandon)]
        );
    }

    #[test]
    fn a_late_release_lifts_the_timeout_but_not_a_stop() {
        let start = Instant::now();
        let mut report = boundary_report::Report::blank(None, String::new());
        report.exit_code = Some(0);
        for is_stopped in [false, true] {
            let (mut backstop, late) = (watching(Some(1), start), start + Duration::from_secs(2));
            backstop.tick(late);
            if is_stopped {
                backstop.note_order(TERM, late);
            }
            backstop.note_notice(&Notice::Released(report.clone().into()), late);
            assert_eq!(backstop.wake_at().is_some(), is_stopped);
        }
    }

    #[test]
    fn a_pause_of_every_layer_does_not_use_up_the_grace() {
        let start = Instant::now();
        let mut backstop = watching(Some(1), start);
        assert_eq!(backstop.tick(start + Duration::from_secs(100)), None);
        assert_eq!(interventions(&mut backstop, start)[0].0, 105_250);
    }
}
