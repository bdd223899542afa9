//! Ends processes that no supervisor answers for: those of one that was lost, and those that an engine put into our
//! container.

use std::time::{Duration, Instant};

use boundary_supervisor::journal::{Entry, Journal};
use boundary_supervisor::lifecycle::Patrol;
use boundary_supervisor::report::Report;
use boundary_supervisor::signal::Signal;
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};

/// How long we wait for zombies that are another's to release: a tracer's, or an engine's.
const REAPER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Purge {
    sweeper: Sweeper,
    /// The stop signal, for as long as KILL is not due.
    grace: Option<(Signal, Instant)>,
    kill_wait: Duration,
    give_up_at: Option<Instant>,
    patrol: Patrol,
    /// What was left, and since when, while all of that is dead.
    zombies: Option<(Vec<i32>, Instant)>,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Empty,
    Survivors,
}

impl Purge {
    pub fn at_once(tree: Tree, kill_wait: Duration) -> Self {
        let (sweeper, patrol) = (Sweeper::new(tree, None), Patrol::begin(Instant::now()));
        Self {
            sweeper,
            grace: None,
            kill_wait,
            give_up_at: None,
            patrol,
            zombies: None,
            outcome: None,
        }
    }

    pub fn with_grace(
        tree: Tree,
        signal: Signal,
        grace: Duration,
        kill_wait: Duration,
        journal: &mut Journal,
    ) -> Self {
        let mut purge = Self::at_once(tree, kill_wait);
        if !grace.is_zero() {
            purge.grace = Some((signal, Instant::now() + grace));
            let processes = purge.sweeper.stop_all(signal);
            if processes > 0 {
                journal.record(Entry::SignalSent { signal, processes });
            }
        }
        purge
    }

    /// For a tree whose spared children come and go.
    pub fn retarget(&mut self, tree: Tree) {
        self.sweeper.tree = tree;
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let next = self
            .grace
            .map_or(self.patrol.next, |(_, until)| until.min(self.patrol.next));
        self.outcome.is_none().then_some(next)
    }

    /// Does what is due, and says whether it is over. The caller reaps its children first.
    pub fn advance(&mut self, journal: &mut Journal) -> bool {
        let now = Instant::now();
        self.patrol = self.patrol.after(now);
        self.grace.take_if(|(_, until)| *until <= now);
        let tops = self.sweeper.tree.tops();
        if tops.is_empty() || self.are_unreapable(tops, now) {
            self.outcome = Some(Outcome::Empty);
            return true;
        }
        if let Some((signal, _)) = self.grace {
            self.sweeper.stop_orphans(signal);
        } else {
            let processes = self.sweeper.kill_all();
            if self.give_up_at.is_none() && processes > 0 {
                journal.record(Entry::Escalated { processes });
            }
            self.give_up_at.get_or_insert(now + self.kill_wait);
        }
        self.outcome = self
            .give_up_at
            .filter(|&give_up_at| give_up_at <= now && self.zombies.is_none())
            .map(|_| Outcome::Survivors);
        self.outcome.is_some()
    }

    fn are_unreapable(&mut self, tops: Vec<i32>, now: Instant) -> bool {
        let since = self
            .zombies
            .take()
            .filter(|(before, _)| *before == tops)
            .map_or(now, |(_, since)| since);
        let is_overdue = self
            .give_up_at
            .is_some_and(|give_up_at| give_up_at + REAPER_PATIENCE <= now);
        self.zombies =
            (!is_overdue && self.sweeper.tree.members().is_empty()).then_some((tops, since));
        self.zombies.is_some() && now >= since + REAPER_PATIENCE
    }

    pub fn testify(&self, report: &mut Report, journal: &mut Journal) {
        self.sweeper.testify(report);
        match self.outcome {
            Some(Outcome::Empty) => journal.record(Entry::TreeEmpty),
            _ => self.sweeper.name_survivors(report),
        }
    }
}
