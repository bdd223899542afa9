//! The launcher's duties as the boundary's parent: it thaws it, outlasts it, and ends whatever it leaves.

use std::time::{Duration, Instant};

use boundary_supervisor::journal::{Entry, Journal};
use boundary_supervisor::policy::Policy;
use boundary_supervisor::poll::Poll;
use boundary_supervisor::report::Report;
use boundary_supervisor::signal::Signal;
use boundary_supervisor::sys::namespace::OwnNamespace;
use boundary_supervisor::sys::process::{self, Change};
use boundary_supervisor::sys::signals::{self, Signals};
use boundary_supervisor::tree::proc::{self, Handle};
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::purge::Purge;

/// The least time that a boundary with nothing left to do is given to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// Among a container's other processes may be an `exec`, which has a report to give once its command is killed.
const CLIENT_MARGIN: Duration = Duration::from_millis(250);

/// Children that this process had before it became the launcher, as after `helper & exec boundary run`.
pub struct Bystanders(Vec<i32>);

impl Bystanders {
    pub fn note() -> Self {
        let any_child = waitid(
            WaitId::All,
            WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT,
        );
        Self(if any_child.is_ok() {
            Tree::own().tops()
        } else {
            Vec::new()
        })
    }
}

pub struct Child {
    /// Until it is reaped.
    boundary: Option<Pid>,
    policy: Policy,
    bystanders: Bystanders,
    /// As PID 1, the stop of the container's other processes, which runs beside the command's.
    entrants: Option<Purge>,
}

impl Child {
    pub fn new(boundary: Pid, policy: Policy, bystanders: Bystanders) -> Self {
        Self {
            boundary: Some(boundary),
            policy,
            bystanders,
            entrants: None,
        }
    }

    fn is_gone(&self) -> bool {
        self.boundary.is_none()
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.entrants.as_ref().and_then(Purge::wake_at)
    }

    /// Returns whether the boundary is gone.
    pub fn attend(&mut self, journal: &mut Journal) -> bool {
        self.reap();
        if let Some(entrants) = self
            .entrants
            .as_mut()
            .filter(|entrants| entrants.wake_at().is_some())
        {
            entrants.advance(journal);
        }
        self.is_gone()
    }

    fn reap(&mut self) {
        process::reap_children(|change| match change {
            Change::Ended(pid, _) if self.boundary == Some(pid) => self.boundary = None,
            Change::Suspended(pid, _) if self.boundary == Some(pid) => {
                _ = signals::send(pid, Signal::CONT)
            }
            _ => {}
        });
    }

    /// Gives the container's other processes the stop signal and this grace, if we are its PID 1.
    pub fn stop_entrants(&mut self, grace: Duration, journal: &mut Journal) {
        if OwnNamespace::claim().is_some() && self.entrants.is_none() {
            let tree = Tree::everything_ours().sparing(self.boundary);
            let grace = if grace.is_zero() {
                grace
            } else {
                grace + CLIENT_MARGIN
            };
            self.entrants = Some(Purge::with_grace(
                tree,
                self.policy.signal,
                grace,
                self.policy.kill_wait,
                journal,
            ));
        }
    }

    /// KILLs every command's processes, and leaves the boundary and its supervisors to report on that.
    pub fn kill_commands(&self, journal: &mut Journal) -> bool {
        let supervisors = Tree::below(self.boundary.and_then(proc::translate)).tops();
        let kill_below = |supervisor: Handle| {
            Sweeper::new(Tree::below(Some(supervisor.process.pid)), None).kill_all()
        };
        let processes = supervisors
            .into_iter()
            .filter_map(Handle::open)
            .map(kill_below)
            .sum();
        if processes > 0 {
            journal.record(Entry::Escalated { processes });
        }
        processes > 0
    }

    /// After a boundary that has reported: waits for it to go. Returns whether it did.
    pub fn see_off(
        &mut self,
        report: &mut Report,
        signals: &Signals,
        journal: &mut Journal,
    ) -> bool {
        // A namespace cannot end before its last member, so there is no use in waiting for a known survivor again.
        let patience = if report.error.is_some() {
            Duration::ZERO
        } else {
            self.policy.kill_wait
        };
        let deadline = Instant::now() + patience.max(EXIT_PATIENCE);
        self.reap();
        while !self.is_gone() && Instant::now() < deadline {
            Poll::default()
                .read(signals)
                .until(deadline)
                .until(self.wake_at())
                .wait();
            signals.drain_for_term();
            self.attend(journal);
        }
        if report.survivor_count == 0 && OwnNamespace::claim().is_some_and(OwnNamespace::has_others)
        {
            self.stop_entrants(self.policy.grace_for_leftovers(), journal);
        }
        if let Some(entrants) = self.entrants.take().filter(|_| report.survivor_count == 0) {
            self.complete(entrants, report, signals, journal);
        }
        self.is_gone()
    }

    /// After a boundary that has not reported: KILLs it and all that is left below us.
    pub fn clear_up(&mut self, report: &mut Report, signals: &Signals, journal: &mut Journal) {
        if let Some(boundary) = self.boundary {
            let _ = signals::send(boundary, Signal::KILL);
        }
        let tree = Tree::everything_ours().sparing_also(&self.bystanders.0);
        self.complete(
            Purge::at_once(tree, self.policy.kill_wait),
            report,
            signals,
            journal,
        );
    }

    fn complete(
        &mut self,
        mut purge: Purge,
        report: &mut Report,
        signals: &Signals,
        journal: &mut Journal,
    ) {
        self.reap();
        while !purge.advance(journal) {
            Poll::default().read(signals).until(purge.wake_at()).wait();
            signals.drain_for_term();
            self.reap();
        }
        purge.testify(report, journal);
    }
}
