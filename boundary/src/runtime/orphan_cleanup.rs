//! Ends processes that no supervisor answers for: those of one that was lost, and those that an engine put into our
//! container.

use std::time::{Duration, Instant};

use boundary_report::Report;
use boundary_report::event::LogEvent;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::lifecycle::ScanSchedule;
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};
use boundary_sys::signal::Signal;

/// How long we wait for zombies that are another's to release: a tracer's, or an engine's.
const REAPER_PATIENCE: Duration = Duration::from_secs(1);

pub struct OrphanCleanup {
    sweeper: Sweeper,
    /// The stop signal, for as long as KILL is not due.
    grace: Option<(Signal, Instant)>,
    kill_wait: Duration,
    give_up_at: Option<Instant>,
    scans: ScanSchedule,
    /// What was left, and since when, while all of that is dead.
    zombies: Option<(Vec<i32>, Instant)>,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Empty,
    Survivors,
}

impl OrphanCleanup {
    pub fn at_once(tree: Tree, kill_wait: Duration) -> Self {
        let (sweeper, scans) = (
            Sweeper::new(tree, None),
            ScanSchedule::begin(Instant::now()),
        );
        Self {
            sweeper,
            grace: None,
            kill_wait,
            give_up_at: None,
            scans,
            zombies: None,
            outcome: None,
        }
    }

    pub fn with_grace(
        tree: Tree,
        signal: Signal,
        grace: Duration,
        kill_wait: Duration,
        event_log: &mut EventLog,
    ) -> Self {
        let mut cleanup = Self::at_once(tree, kill_wait);
        if !grace.is_zero() {
            cleanup.grace = Some((signal, Instant::now() + grace));
            let processes = cleanup.sweeper.stop_all(signal);
            if processes > 0 {
                event_log.record(LogEvent::SignalSent { signal, processes });
            }
        }
        cleanup
    }

    /// For a tree whose spared children come and go.
    pub fn retarget(&mut self, tree: Tree) {
        self.sweeper.tree = tree;
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let next = self
            .grace
            .map_or(self.scans.next, |(_, until)| until.min(self.scans.next));
        self.outcome.is_none().then_some(next)
    }

    /// Does what is due, and says whether it is over. The caller reaps its children first.
    pub fn advance(&mut self, event_log: &mut EventLog) -> bool {
        let now = Instant::now();
        self.scans = self.scans.after(now);
        self.grace.take_if(|(_, until)| *until <= now);
        let top_level = self.sweeper.tree.top_level();
        if top_level.is_empty() || self.are_unreapable(top_level, now) {
            self.outcome = Some(Outcome::Empty);
            return true;
        }
        if let Some((signal, _)) = self.grace {
            self.sweeper.stop_orphans(signal);
        } else {
            let processes = self.sweeper.kill_all();
            if self.give_up_at.is_none() && processes > 0 {
                event_log.record(LogEvent::Escalated { processes });
            }
            self.give_up_at.get_or_insert(now + self.kill_wait);
        }
        self.outcome = self
            .give_up_at
            .filter(|&give_up_at| give_up_at <= now && self.zombies.is_none())
            .map(|_| Outcome::Survivors);
        self.outcome.is_some()
    }

    fn are_unreapable(&mut self, top_level: Vec<i32>, now: Instant) -> bool {
        let since = self
            .zombies
            .take()
            .filter(|(before, _)| *before == top_level)
            .map_or(now, |(_, since)| since);
        let is_overdue = self
            .give_up_at
            .is_some_and(|give_up_at| give_up_at + REAPER_PATIENCE <= now);
        self.zombies =
            (!is_overdue && self.sweeper.tree.members().is_empty()).then_some((top_level, since));
        self.zombies.is_some() && now >= since + REAPER_PATIENCE
    }

    pub fn add_to_report(&self, report: &mut Report, event_log: &mut EventLog) {
        self.sweeper.add_to_report(report);
        match self.outcome {
            Some(Outcome::Empty) => event_log.record(LogEvent::TreeEmpty),
            _ => self.sweeper.name_survivors(report),
        }
    }
}
