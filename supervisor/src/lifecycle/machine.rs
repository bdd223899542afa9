//! Decides what each event does in each phase.

use std::mem;
use std::time::{Duration, Instant};

use boundary_report::{Cause, Exit};
use boundary_sys::poll::earliest;
use boundary_sys::signal::Signal;

use super::action::{Action, Ending, Targets};
use super::event::Event;
use super::phase::Phase;
use super::scan_schedule::ScanSchedule;
use super::stuck_checks::StuckChecks;
use super::timers::{Timers, after, is_due};
use crate::message::Shutdown;
use crate::policy::{Leftovers, MAX_DURATION, StopOrder, StopPolicy};

/// Busy leftovers get at most this long to finish before they are signalled.
const SETTLE_LIMIT: Duration = Duration::from_millis(250);

/// The state of one tree, from the start of its main process until it is gone.
#[derive(Clone, Debug)]
pub struct Lifecycle {
    policy: StopPolicy,
    phase: Phase,
    timers: Timers,
    cause: Option<Cause>,
    main_exit: Option<Exit>,
    /// This is the policy's signal, unless the request that began the stop named another.
    stop_signal: Signal,
    /// The actions for the current event collect here.
    actions: Vec<Action>,
}

impl Lifecycle {
    /// Returns the lifecycle of a tree that starts at `now`.
    pub fn new(policy: StopPolicy, now: Instant) -> Self {
        Self {
            policy,
            phase: Phase::Running,
            timers: Timers::start(&policy, now),
            cause: None,
            main_exit: None,
            stop_signal: policy.signal,
            actions: Vec::new(),
        }
    }

    /// Returns the first thing that happened to end the run.
    pub fn cause(&self) -> Cause {
        self.cause.unwrap_or(Cause::Exited)
    }

    /// Sets the cause, unless there already is one.
    pub(crate) fn record_cause(&mut self, cause: Cause) {
        self.cause.get_or_insert(cause);
    }

    /// Notes an end of the main process that was seen only after the lifecycle had finished.
    pub(crate) fn record_main_exit(&mut self, exit: Exit) {
        self.main_exit.get_or_insert(exit);
    }

    /// Clears the cause. Leftovers that live on as a job will end for a cause of their own.
    pub(crate) fn forget_cause(&mut self) {
        self.cause = None;
    }

    /// Moves the end of a stop that has just begun. The time that the driver took before it sent
    /// the first signal must not come out of the command's grace.
    pub(crate) fn postpone_stop(&mut self, delay: Duration) {
        match &mut self.phase {
            Phase::Stopping {
                kill_at: Some(end), ..
            }
            | Phase::Killing {
                give_up_at: end, ..
            } => *end += delay,
            _ => {}
        }
    }

    /// Returns how the main process ended, once it has.
    pub(crate) fn main_exit(&self) -> Option<Exit> {
        self.main_exit
    }

    /// Returns when the grace period ends, if one is running and has an end.
    pub(crate) fn kill_at(&self) -> Option<Instant> {
        match self.phase {
            Phase::Stopping { kill_at, .. } => kill_at,
            _ => None,
        }
    }

    /// Returns when the driver must next send [`Event::Tick`].
    pub fn wake_at(&self) -> Option<Instant> {
        if self.phase == Phase::Finished {
            return None;
        }
        let phase_timer = self.phase.wake_at(self.timers.deadline());
        earliest([phase_timer, self.timers.heartbeat_at()])
    }

    /// Applies an event, and returns what the driver must do, in order.
    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        if self.phase == Phase::Finished {
            return Vec::new();
        }
        match event {
            Event::Stop(cause, signal) => self.on_stop(cause, signal, now),
            Event::ShutDown(shutdown) => self.on_shutdown(shutdown, now),
            Event::Kill(cause) => self.on_kill(cause, now),
            Event::Reaped { main, tree_empty } => self.on_reaped(main, tree_empty, now),
            Event::Output => self.timers.restart_idle_timeout(now),
            Event::Settled => self.on_settled(now),
            Event::Tick => self.on_tick(now),
        }
        mem::take(&mut self.actions)
    }

    fn on_stop(&mut self, cause: Cause, signal: Signal, now: Instant) {
        let delay = self.policy.delay_for(cause);
        match self.phase {
            Phase::Running => {
                self.begin_stop(cause, signal);
                if delay.is_zero() {
                    self.begin_grace(self.policy.grace, now);
                } else {
                    self.phase = Phase::Delaying { until: now + delay };
                }
            }
            Phase::Delaying { .. } if delay.is_zero() => self.begin_grace(self.policy.grace, now),
            Phase::Settling { .. } => self.stop_leftovers(now),
            // A later request never extends or restarts a stop.
            _ => {}
        }
    }

    fn on_shutdown(&mut self, shutdown: Shutdown, now: Instant) {
        // The order may have come over a socket, and its grace must not overflow the clock.
        let grace = shutdown.grace.min(MAX_DURATION);
        match &mut self.phase {
            Phase::Running => {
                // A command that chose a stop signal of its own keeps it.
                let signal = match self.policy.signal {
                    Signal::TERM => shutdown.signal,
                    chosen => chosen,
                };
                self.begin_stop(shutdown.cause, signal);
                self.begin_grace(Some(grace), now);
            }
            Phase::Delaying { .. } => self.begin_grace(Some(grace), now),
            Phase::Settling { .. } => {
                let shorter = grace.min(self.policy.grace_for_leftovers());
                self.begin_grace(Some(shorter), now);
            }
            Phase::Stopping {
                kill_at, checks, ..
            } => {
                if kill_at.is_none() {
                    *checks = StuckChecks::begin(now);
                }
                *kill_at = earliest([*kill_at, Some(now + grace)]);
            }
            Phase::Killing { .. } | Phase::Finished => {}
        }
    }

    fn on_kill(&mut self, cause: Cause, now: Instant) {
        if !self.phase.is_killing_the_tree() {
            self.record_cause(cause);
            self.begin_killing(Targets::Tree, now);
        }
    }

    fn on_settled(&mut self, now: Instant) {
        if let Phase::Settling { .. } = self.phase {
            self.stop_leftovers(now);
        }
    }

    fn on_reaped(&mut self, main: Option<Exit>, tree_empty: bool, now: Instant) {
        let has_main_just_ended = main.is_some() && self.main_exit.is_none();
        if has_main_just_ended {
            self.main_exit = main;
            self.record_cause(Cause::Exited);
        }
        if tree_empty {
            self.finish(Ending::Empty);
        } else if self.phase.is_killing_the_tree() {
            self.actions.push(Action::Kill(Targets::Tree));
        } else if has_main_just_ended {
            self.deal_with_leftovers(now);
        } else if let Phase::Stopping { scans: Some(_), .. } = self.phase {
            // The process that ended may have left orphans.
            self.signal(Targets::Orphans);
        }
    }

    /// Decides what becomes of the rest of the tree, now that the main process has ended.
    fn deal_with_leftovers(&mut self, now: Instant) {
        if self.policy.order == StopOrder::MainOnly {
            self.finish(Ending::Released);
            return;
        }
        match self.phase {
            Phase::Running => match self.policy.leftovers {
                Leftovers::Stop => self.begin_settling(now),
                Leftovers::Wait => {}
                Leftovers::Keep => {
                    self.timers = Timers::default();
                    self.actions.push(Action::Release);
                }
            },
            // The delay lets a server go on serving, and this one has ended.
            Phase::Delaying { .. } => self.begin_grace(self.policy.grace, now),
            Phase::Stopping {
                mut kill_at, scans, ..
            } => {
                if kill_at.is_none() {
                    // Only the main process may take for ever.
                    let grace = Some(self.policy.leftover_grace);
                    self.actions.push(Action::Announce(grace));
                    kill_at = after(now, grace);
                }
                match scans {
                    Some(_) => self.signal(Targets::Orphans),
                    None => self.signal(Targets::Tree),
                }
                self.enter_stopping(kill_at, Some(ScanSchedule::begin(now)), now);
            }
            Phase::Settling { .. } | Phase::Killing { .. } | Phase::Finished => {}
        }
    }

    fn on_tick(&mut self, now: Instant) {
        if self.timers.take_due_heartbeat(now) {
            self.actions.push(Action::Heartbeat);
        }
        let expired = self.timers.expired(now);
        match (self.phase, expired) {
            (Phase::Running, Some(cause)) => self.on_stop(cause, self.policy.signal, now),
            (Phase::Delaying { until }, _) if until <= now || expired.is_some() => {
                self.begin_grace(self.policy.grace, now);
            }
            (Phase::Settling { until, .. }, _) if until <= now => self.stop_leftovers(now),
            // A stop that will never escalate must not take the place of the deadline.
            (
                Phase::Stopping {
                    kill_at: None,
                    scans,
                    ..
                },
                Some(_),
            ) => {
                self.cause = Some(Cause::Timeout);
                self.timers.clear_deadlines();
                let repeat = Action::Repeat(self.policy.signal, self.first_targets());
                self.actions.push(repeat);
                self.enter_stopping(None, scans, now);
            }
            (Phase::Stopping { kill_at, .. }, _) if is_due(kill_at, now) => {
                self.begin_killing(self.stoppable(), now);
            }
            (Phase::Killing { give_up_at, .. }, _) if give_up_at <= now => {
                self.finish(Ending::Survivors);
            }
            _ => {
                if let Some(scan) = self.phase.take_due_scan(self.stop_signal, now) {
                    self.actions.push(scan);
                }
                if self.phase.take_due_check(now) {
                    self.check_stuck();
                }
            }
        }
    }

    fn begin_stop(&mut self, cause: Cause, signal: Signal) {
        if cause.is_deadline() {
            self.timers.clear_deadlines();
        }
        self.record_cause(cause);
        self.stop_signal = signal;
        self.actions.push(Action::Begin(cause));
    }

    fn begin_settling(&mut self, now: Instant) {
        if self.policy.grace_for_leftovers().is_zero() {
            self.stop_leftovers(now);
            return;
        }
        self.actions.push(Action::CheckBusy);
        self.phase = Phase::Settling {
            until: now + SETTLE_LIMIT,
            scans: ScanSchedule::begin(now),
        };
    }

    fn stop_leftovers(&mut self, now: Instant) {
        self.begin_grace(Some(self.policy.grace_for_leftovers()), now);
    }

    /// Sends the stop signal, or KILL if the grace is zero.
    fn begin_grace(&mut self, mut grace: Option<Duration>, now: Instant) {
        if grace.is_none() && self.main_exit.is_some() {
            grace = Some(self.policy.leftover_grace);
        }
        self.actions.push(Action::Announce(grace));
        if grace == Some(Duration::ZERO) {
            self.begin_killing(self.stoppable(), now);
            return;
        }
        let targets = self.first_targets();
        self.signal(targets);
        let scans = match targets {
            Targets::Tree => Some(ScanSchedule::begin(now)),
            _ => None,
        };
        self.enter_stopping(after(now, grace), scans, now);
    }

    fn enter_stopping(
        &mut self,
        kill_at: Option<Instant>,
        scans: Option<ScanSchedule>,
        now: Instant,
    ) {
        self.phase = Phase::Stopping {
            kill_at,
            scans,
            checks: StuckChecks::begin(now),
        };
    }

    fn check_stuck(&mut self) {
        // A stop whose signal is STOP means to leave its targets suspended.
        if self.stop_signal == Signal::STOP {
            return;
        }
        // A suspended worker would keep a main process that drains it waiting until KILL.
        let targets = match self.kill_at() {
            Some(_) => self.stoppable(),
            None => self.first_targets(),
        };
        self.actions
            .push(Action::CheckStuck(self.stop_signal, targets));
    }

    fn begin_killing(&mut self, targets: Targets, now: Instant) {
        self.actions.push(Action::Kill(targets));
        self.phase = Phase::Killing {
            give_up_at: now + self.policy.kill_wait,
            targets,
            scans: ScanSchedule::begin(now),
        };
    }

    fn finish(&mut self, ending: Ending) {
        self.actions.push(Action::Finish(ending));
        self.phase = Phase::Finished;
    }

    fn signal(&mut self, targets: Targets) {
        self.actions.push(Action::Signal(self.stop_signal, targets));
    }

    /// Returns the processes whose turn it is to get the stop signal.
    fn first_targets(&self) -> Targets {
        if self.main_exit.is_some() {
            return Targets::Tree;
        }
        match self.policy.order {
            StopOrder::All => Targets::Tree,
            StopOrder::GroupFirst => Targets::Group,
            StopOrder::MainFirst | StopOrder::MainOnly => Targets::Main,
        }
    }

    /// Returns the processes that the policy allows a stop to end.
    fn stoppable(&self) -> Targets {
        match self.policy.order {
            StopOrder::MainOnly => Targets::Main,
            StopOrder::All | StopOrder::MainFirst | StopOrder::GroupFirst => Targets::Tree,
        }
    }
}
