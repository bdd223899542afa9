//! Ends processes that have no supervisor: those whose supervisor was lost, and those that a
//! container engine started beside us.

use std::time::{Duration, Instant};

use boundary_report::event::LogEvent;
use boundary_report::{Report, Survivor};
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::lifecycle::ScanSchedule;
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};
use boundary_sys::poll::Poll;
use boundary_sys::signal::{Signal, SignalFd};

/// How long we wait for zombies that only another process can reap, such as a tracer or an engine.
const ZOMBIE_WAIT: Duration = Duration::from_secs(1);

/// A stop of one tree. An owner that must not block calls [`Self::advance`] until it is over.
pub(super) struct OrphanCleanup {
    sweeper: Sweeper,
    scans: ScanSchedule,
    /// This is `None` once KILL is due.
    grace: Option<Grace>,
    kill_wait: Duration,
    /// The first KILL sets this deadline.
    give_up_at: Option<Instant>,
    /// This is set for as long as all that remains of the tree is dead.
    zombies: Option<Zombies>,
    outcome: Option<Outcome>,
}

struct Grace {
    stop_signal: Signal,
    ends_at: Instant,
}

struct Zombies {
    pids: Vec<i32>,
    unchanged_since: Instant,
}

enum Outcome {
    Empty,
    Survivors(Vec<Survivor>),
}

impl OrphanCleanup {
    /// Makes a clean-up that begins with KILL.
    pub(super) fn at_once(tree: Tree, kill_wait: Duration) -> Self {
        Self {
            sweeper: Sweeper::new(tree, None),
            scans: ScanSchedule::begin(Instant::now()),
            grace: None,
            kill_wait,
            give_up_at: None,
            zombies: None,
            outcome: None,
        }
    }

    /// Sends the stop signal now, and makes a clean-up that sends KILL after the grace.
    pub(super) fn with_grace(
        tree: Tree,
        signal: Signal,
        grace: Duration,
        kill_wait: Duration,
        event_log: &mut EventLog,
    ) -> Self {
        let mut cleanup = Self::at_once(tree, kill_wait);
        if grace.is_zero() {
            return cleanup;
        }
        cleanup.grace = Some(Grace {
            stop_signal: signal,
            ends_at: Instant::now() + grace,
        });
        let processes = cleanup.sweeper.stop_all(signal);
        if processes > 0 {
            event_log.record(LogEvent::SignalSent { signal, processes });
        }
        cleanup
    }

    /// Replaces the tree, because the children that it must spare have changed.
    pub(super) fn retarget(&mut self, tree: Tree) {
        self.sweeper.tree = tree;
    }

    pub(super) fn is_over(&self) -> bool {
        self.outcome.is_some()
    }

    /// Returns when [`Self::advance`] is next due, unless the clean-up is over.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        if self.is_over() {
            return None;
        }
        match &self.grace {
            Some(grace) => Some(grace.ends_at.min(self.scans.next)),
            None => Some(self.scans.next),
        }
    }

    /// Does what is due, and returns whether the clean-up is over. The owner must reap its
    /// children first, or else they count as remaining.
    pub(super) fn advance(&mut self, event_log: &mut EventLog) -> bool {
        let now = Instant::now();
        self.scans = self.scans.after(now);
        let top_level = self.sweeper.tree.top_level();
        if top_level.is_empty() {
            self.outcome = Some(Outcome::Empty);
            return true;
        }
        self.track_zombies(top_level, now);
        if let Some(zombies) = &self.zombies
            && now >= zombies.unchanged_since + ZOMBIE_WAIT
        {
            self.outcome = Some(Outcome::Empty);
            return true;
        }

        match &self.grace {
            Some(grace) if now < grace.ends_at => {
                self.sweeper.stop_orphans(grace.stop_signal);
                if grace.stop_signal != Signal::STOP {
                    self.sweeper.resume_suspended(grace.ends_at);
                }
            }
            _ => self.kill(now, event_log),
        }
        self.outcome = self.give_up_if_overdue(now);
        self.is_over()
    }

    /// Blocks until the clean-up is over. With `signals`, it notices each death at once.
    pub(super) fn run_to_end(
        &mut self,
        signals: Option<&SignalFd>,
        event_log: &mut EventLog,
        mut reap: impl FnMut(),
    ) {
        reap();
        while !self.advance(event_log) {
            let mut poll = Poll::default();
            if let Some(signals) = signals {
                poll.read(signals);
            }
            poll.until(self.wake_at()).wait();
            if let Some(signals) = signals {
                signals.drain_for_term();
            }
            reap();
        }
    }

    fn give_up_if_overdue(&self, now: Instant) -> Option<Outcome> {
        let deadline = self.give_up_at?;
        if now < deadline || self.zombies.is_some() {
            return None;
        }
        let survivors = self.sweeper.list_survivors();
        // The last members may have died just now, which shows once the owner has reaped them.
        if survivors.is_empty() && now < deadline + ZOMBIE_WAIT {
            return None;
        }
        Some(Outcome::Survivors(survivors))
    }

    fn kill(&mut self, now: Instant, event_log: &mut EventLog) {
        self.grace = None;
        let processes = self.sweeper.kill_all();
        if self.give_up_at.is_none() {
            self.give_up_at = Some(now + self.kill_wait);
            if processes > 0 {
                event_log.record(LogEvent::Escalated { processes });
            }
        }
    }

    /// Notes whether only zombies remain, and since when they have been the same ones.
    fn track_zombies(&mut self, top_level: Vec<i32>, now: Instant) {
        // Zombies that keep changing must not prolong the clean-up without bound.
        let is_overdue = self
            .give_up_at
            .is_some_and(|deadline| deadline + ZOMBIE_WAIT <= now);
        if is_overdue || !self.sweeper.tree.members().is_empty() {
            self.zombies = None;
            return;
        }
        let known = self.zombies.as_ref();
        if known.is_none_or(|zombies| zombies.pids != top_level) {
            self.zombies = Some(Zombies {
                pids: top_level,
                unchanged_since: now,
            });
        }
    }

    /// Records what the clean-up has ended, and which processes have survived it.
    pub(super) fn add_to_report(&self, report: &mut Report, event_log: &mut EventLog) {
        self.sweeper.add_to_report(report);
        match &self.outcome {
            Some(Outcome::Empty) => event_log.record(LogEvent::TreeEmpty),
            Some(Outcome::Survivors(survivors)) => report.add_survivors(survivors.clone()),
            None => report.add_survivors(self.sweeper.list_survivors()),
        }
    }
}
