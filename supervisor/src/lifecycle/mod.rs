//! The life of one tree as a pure state machine: (state, event, time) to (state, actions).
//!
//! ```text
//!            request              delay over               grace over
//! Running ------------> Delaying ------------> Stopping ---------------> Killing
//!    |                                            ^                         | kill-wait over
//!    | main exits, others remain       all idle   |                         v
//!    +--------------------------> Settling -------+                        Over
//! ```
//!
//! Phases only advance. An empty tree ends any of them, and an order to kill leads straight to `Killing`.

#![forbid(unsafe_code)]

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::message::{Order, Shutdown};
use crate::policy::{Leftovers, StopOrder, StopPolicy};
use boundary_report::{Cause, Exit};
use boundary_sys::poll::earliest;
use boundary_sys::signal::Signal;

/// The longest that busy leftovers are left to finish before they are signalled.
pub const SETTLE_LIMIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Stop(Cause, Signal),
    ShutDown(Shutdown),
    Kill(Cause),
    /// Children have ended: perhaps the main process, perhaps the last of all.
    Reaped {
        main: Option<Exit>,
        tree_empty: bool,
    },
    /// The tree wrote something.
    Output,
    /// The answer to [`Action::CheckBusy`], when no leftover is.
    Settled,
    /// Time has passed.
    Tick,
}

impl Event {
    /// Forwarding a signal is no part of the lifecycle.
    pub fn of(order: Order) -> Option<Self> {
        match order {
            Order::Stop(cause, signal) => Some(Self::Stop(cause, signal)),
            Order::ShutDown(shutdown) => Some(Self::ShutDown(shutdown)),
            Order::Kill(cause) => Some(Self::Kill(cause)),
            Order::Forward(..) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A stop begins, for this cause.
    Begin(Cause),
    /// KILL will follow after this long, if ever.
    Announce(Option<Duration>),
    /// Send the signal and CONT to those of the targets that have not had it.
    Signal(Signal, Targets),
    /// The same to all the targets, whatever they have had.
    Repeat(Signal, Targets),
    /// KILL the targets. Repeated until the tree is empty.
    Kill(Targets),
    CheckBusy,
    Heartbeat,
    /// The outcome is known, and the rest of the tree may live on.
    Release,
    Finish(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Targets {
    Main,
    Tree,
    /// Those whose parent has died. A helper that a handler starts is spared until it is one.
    Orphans,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Empty,
    /// Something outlived KILL and the wait after it.
    Survivors,
    /// Only the main process was ours to stop.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    Delaying {
        until: Instant,
    },
    Settling {
        until: Instant,
        scans: ScanSchedule,
    },
    /// There is a patrol once the whole tree has been signalled.
    Stopping {
        kill_at: Option<Instant>,
        scans: Option<ScanSchedule>,
    },
    Killing {
        give_up_at: Instant,
        targets: Targets,
        scans: ScanSchedule,
    },
    Over,
}

/// When to look at a tree that is ending. The kernel does not tell us when a grandchild is orphaned or falls idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScanSchedule {
    began: Instant,
    pub next: Instant,
}

impl ScanSchedule {
    pub fn begin(now: Instant) -> Self {
        Self {
            began: now,
            next: now,
        }
        .after(now)
    }

    /// Often at first, when most trees end, and seldom during a long grace.
    #[must_use]
    pub fn after(self, now: Instant) -> Self {
        let pause = (now.duration_since(self.began) / 4)
            .clamp(Duration::from_millis(1), Duration::from_millis(50));
        Self {
            next: now + pause,
            ..self
        }
    }
}

#[derive(Clone, Debug)]
pub struct Lifecycle {
    policy: StopPolicy,
    phase: Phase,
    cause: Option<Cause>,
    main: Option<Exit>,
    signal: Signal,
    deadline: Option<Instant>,
    idle_deadline: Option<Instant>,
    heartbeat_at: Option<Instant>,
}

impl Lifecycle {
    pub fn new(policy: StopPolicy, now: Instant) -> Self {
        let after = |duration: Option<Duration>| duration.map(|duration| now + duration);
        Self {
            policy,
            phase: Phase::Running,
            cause: None,
            main: None,
            signal: policy.signal,
            deadline: after(policy.timeout),
            idle_deadline: after(policy.idle_timeout),
            heartbeat_at: after(policy.heartbeat),
        }
    }

    /// The first thing that happened to end the run.
    pub fn cause(&self) -> Cause {
        self.cause.unwrap_or(Cause::Exited)
    }

    /// Names the cause of an exit that is about to be reported, unless there already is one.
    pub fn record_cause(&mut self, cause: Cause) {
        self.cause.get_or_insert(cause);
    }

    /// For leftovers that go on as a job, whose end will have a cause of its own.
    pub fn forget_cause(&mut self) {
        self.cause = None;
    }

    pub fn main_exit(&self) -> Option<Exit> {
        self.main
    }

    /// When [`Event::Tick`] is next due.
    pub fn wake_at(&self) -> Option<Instant> {
        let deadline = earliest([self.deadline, self.idle_deadline]);
        let due = match self.phase {
            Phase::Running => deadline,
            Phase::Delaying { until } => earliest([deadline, Some(until)]),
            Phase::Settling { until, scans } => Some(until.min(scans.next)),
            Phase::Stopping { kill_at, scans } => {
                earliest([kill_at.or(deadline), scans.map(|scans| scans.next)])
            }
            Phase::Killing {
                give_up_at, scans, ..
            } => Some(give_up_at.min(scans.next)),
            Phase::Over => return None,
        };
        earliest([due, self.heartbeat_at])
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        match (event, self.phase) {
            (_, Phase::Over) => {}
            (Event::Stop(cause, signal), Phase::Running) => {
                self.request(cause, signal, now, &mut actions)
            }
            (Event::Stop(cause, _), Phase::Delaying { .. })
                if self.policy.delay_for(cause).is_zero() =>
            {
                self.stop(self.policy.grace, now, &mut actions);
            }
            (Event::Stop(..) | Event::Settled, Phase::Settling { .. }) => {
                self.stop_leftovers(now, &mut actions)
            }
            (Event::Stop(..) | Event::Settled, _) => {}
            (Event::ShutDown(shutdown), _) => self.shut_down(shutdown, now, &mut actions),
            (
                Event::Kill(_),
                Phase::Killing {
                    targets: Targets::Tree,
                    ..
                },
            ) => {}
            (Event::Kill(cause), _) => {
                self.cause.get_or_insert(cause);
                self.kill(Targets::Tree, now, &mut actions);
            }
            (Event::Reaped { main, tree_empty }, _) => {
                self.reaped(main, tree_empty, now, &mut actions)
            }
            (Event::Output, _) => {
                self.idle_deadline = self.policy.idle_timeout.map(|idle| now + idle)
            }
            (Event::Tick, _) => self.tick(now, &mut actions),
        }
        actions
    }

    fn request(&mut self, cause: Cause, signal: Signal, now: Instant, actions: &mut Vec<Action>) {
        self.begin(cause, signal, actions);
        match self.policy.delay_for(cause) {
            Duration::ZERO => self.stop(self.policy.grace, now, actions),
            delay => self.phase = Phase::Delaying { until: now + delay },
        }
    }

    fn shut_down(
        &mut self,
        Shutdown {
            cause,
            signal,
            grace,
        }: Shutdown,
        now: Instant,
        actions: &mut Vec<Action>,
    ) {
        match &mut self.phase {
            Phase::Running => {
                self.begin(
                    cause,
                    if self.signal == Signal::TERM {
                        signal
                    } else {
                        self.signal
                    },
                    actions,
                );
                self.stop(Some(grace), now, actions);
            }
            Phase::Delaying { .. } => self.stop(Some(grace), now, actions),
            Phase::Settling { .. } => self.stop(
                Some(grace.min(self.policy.grace_for_leftovers())),
                now,
                actions,
            ),
            Phase::Stopping { kill_at, .. } => *kill_at = earliest([*kill_at, Some(now + grace)]),
            Phase::Killing { .. } | Phase::Over => {}
        }
    }

    fn begin(&mut self, cause: Cause, signal: Signal, actions: &mut Vec<Action>) {
        if cause.is_deadline() {
            (self.deadline, self.idle_deadline) = (None, None);
        }
        self.cause.get_or_insert(cause);
        self.signal = signal;
        actions.push(Action::Begin(cause));
    }

    fn stop_leftovers(&mut self, now: Instant, actions: &mut Vec<Action>) {
        self.stop(Some(self.policy.grace_for_leftovers()), now, actions);
    }

    fn stop(&mut self, grace: Option<Duration>, now: Instant, actions: &mut Vec<Action>) {
        let main_lives = self.main.is_none();
        let grace = if main_lives {
            grace
        } else {
            grace.or(Some(self.policy.leftover_grace))
        };
        actions.push(Action::Announce(grace));
        if grace == Some(Duration::ZERO) {
            return self.kill(self.reach(), now, actions);
        }
        let whole_tree = self.policy.order == StopOrder::All || !main_lives;
        actions.push(Action::Signal(
            self.signal,
            if whole_tree {
                Targets::Tree
            } else {
                Targets::Main
            },
        ));
        let kill_at = grace.map(|grace| now + grace);
        self.phase = Phase::Stopping {
            kill_at,
            scans: whole_tree.then(|| ScanSchedule::begin(now)),
        };
    }

    fn kill(&mut self, targets: Targets, now: Instant, actions: &mut Vec<Action>) {
        actions.push(Action::Kill(targets));
        self.phase = Phase::Killing {
            give_up_at: now + self.policy.kill_wait,
            targets,
            scans: ScanSchedule::begin(now),
        };
    }

    /// What is ours to KILL at the end of the grace.
    fn reach(&self) -> Targets {
        if self.policy.order == StopOrder::MainOnly && self.main.is_none() {
            Targets::Main
        } else {
            Targets::Tree
        }
    }

    fn finish(&mut self, ending: Ending, actions: &mut Vec<Action>) {
        actions.push(Action::Finish(ending));
        self.phase = Phase::Over;
    }

    fn reaped(
        &mut self,
        main: Option<Exit>,
        tree_empty: bool,
        now: Instant,
        actions: &mut Vec<Action>,
    ) {
        let main_just_ended = main.is_some() && self.main.is_none();
        if main_just_ended {
            self.main = main;
            self.cause.get_or_insert(Cause::Exited);
        }
        match self.phase {
            _ if tree_empty => self.finish(Ending::Empty, actions),
            Phase::Killing {
                targets: Targets::Tree,
                ..
            } => actions.push(Action::Kill(Targets::Tree)),
            _ if main_just_ended => self.main_ended_first(now, actions),
            Phase::Stopping { scans: Some(_), .. } => {
                actions.push(Action::Signal(self.signal, Targets::Orphans))
            }
            _ => {}
        }
    }

    fn main_ended_first(&mut self, now: Instant, actions: &mut Vec<Action>) {
        match (self.phase, self.policy.leftovers) {
            _ if self.policy.order == StopOrder::MainOnly => self.finish(Ending::Released, actions),
            (Phase::Running, Leftovers::Wait) => {}
            (Phase::Running, Leftovers::Keep) => {
                (
                    self.deadline,
                    self.idle_deadline,
                    self.heartbeat_at,
                    self.policy.idle_timeout,
                ) = Default::default();
                actions.push(Action::Release);
            }
            (Phase::Running, Leftovers::Stop) => match self.policy.grace_for_leftovers() {
                Duration::ZERO => self.stop_leftovers(now, actions),
                _ => {
                    self.phase = Phase::Settling {
                        until: now + SETTLE_LIMIT,
                        scans: ScanSchedule::begin(now),
                    };
                    actions.push(Action::CheckBusy);
                }
            },
            // Nothing is being served any more, so there is nothing to delay for.
            (Phase::Delaying { .. }, _) => self.stop(self.policy.grace, now, actions),
            (Phase::Stopping { kill_at, scans }, _) => {
                if kill_at.is_none() {
                    actions.push(Action::Announce(Some(self.policy.leftover_grace)));
                }
                let targets = if scans.is_some() {
                    Targets::Orphans
                } else {
                    Targets::Tree
                };
                actions.push(Action::Signal(self.signal, targets));
                let kill_at = kill_at.or(Some(now + self.policy.leftover_grace));
                self.phase = Phase::Stopping {
                    kill_at,
                    scans: Some(ScanSchedule::begin(now)),
                };
            }
            (Phase::Settling { .. } | Phase::Killing { .. } | Phase::Over, _) => {}
        }
    }

    fn tick(&mut self, now: Instant, actions: &mut Vec<Action>) {
        let passed = |instant: Option<Instant>| instant.is_some_and(|instant| instant <= now);
        if passed(self.heartbeat_at) {
            self.heartbeat_at = self.policy.heartbeat.map(|interval| now + interval);
            actions.push(Action::Heartbeat);
        }
        let deadline = earliest([self.deadline, self.idle_deadline]);
        match &mut self.phase {
            Phase::Running if passed(deadline) => {
                let cause = if deadline == self.deadline {
                    Cause::Timeout
                } else {
                    Cause::IdleTimeout
                };
                self.request(cause, self.policy.signal, now, actions);
            }
            Phase::Delaying { until } if *until <= now || passed(deadline) => {
                self.stop(self.policy.grace, now, actions);
            }
            Phase::Settling { until, .. } if *until <= now => self.stop_leftovers(now, actions),
            // A stop that will never escalate must not take the place of the deadline.
            Phase::Stopping { kill_at: None, .. } if passed(deadline) => {
                (self.cause, self.deadline, self.idle_deadline) =
                    (Some(Cause::Timeout), None, None);
                actions.push(Action::Repeat(self.policy.signal, self.reach()));
            }
            Phase::Stopping { kill_at, .. } if passed(*kill_at) => {
                self.kill(self.reach(), now, actions)
            }
            Phase::Killing { give_up_at, .. } if *give_up_at <= now => {
                self.finish(Ending::Survivors, actions)
            }
            Phase::Settling { scans, .. } if scans.next <= now => {
                *scans = scans.after(now);
                actions.push(Action::CheckBusy);
            }
            Phase::Stopping {
                scans: Some(scans), ..
            } if scans.next <= now => {
                *scans = scans.after(now);
                actions.push(Action::Signal(self.signal, Targets::Orphans));
            }
            Phase::Killing { scans, targets, .. } if scans.next <= now => {
                *scans = scans.after(now);
                actions.push(Action::Kill(*targets));
            }
            _ => {}
        }
    }
}
