//! The launcher's duties as the boundary's parent: it thaws it, outlasts it, and ends whatever it leaves.

use std::time::{Duration, Instant};

use boundary_report::Report;
use boundary_report::event::LogEvent;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::tree::proc::{self, ProcessHandle};
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};
use boundary_sys::namespace::OwnNamespace;
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, ChildEvent};
use boundary_sys::signal::Signal;
use boundary_sys::signals::{self, SignalFd};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::runtime::orphan_cleanup::OrphanCleanup;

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
            Tree::own().top_level()
        } else {
            Vec::new()
        })
    }
}

pub struct Child {
    /// Until it is reaped.
    boundary: Option<Pid>,
    policy: StopPolicy,
    bystanders: Bystanders,
    /// As PID 1, the stop of the container's other processes, which runs beside the command's.
    entrants: Option<OrphanCleanup>,
}

impl Child {
    pub fn new(boundary: Pid, policy: StopPolicy, bystanders: Bystanders) -> Self {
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
        self.entrants.as_ref().and_then(OrphanCleanup::wake_at)
    }

    /// Returns whether the boundary is gone.
    pub fn attend(&mut self, event_log: &mut EventLog) -> bool {
        self.reap();
        if let Some(entrants) = self
            .entrants
            .as_mut()
            .filter(|entrants| entrants.wake_at().is_some())
        {
            entrants.advance(event_log);
        }
        self.is_gone()
    }

    fn reap(&mut self) {
        process::reap_children(|change| match change {
            ChildEvent::Ended(pid, _) if self.boundary == Some(pid) => self.boundary = None,
            ChildEvent::Suspended(pid, _) if self.boundary == Some(pid) => {
                _ = signals::send(pid, Signal::CONT)
            }
            _ => {}
        });
    }

    /// Gives the container's other processes the stop signal and this grace, if we are its PID 1.
    pub fn stop_entrants(&mut self, grace: Duration, event_log: &mut EventLog) {
        if OwnNamespace::claim().is_some() && self.entrants.is_none() {
            let tree = Tree::own_with_namespace().excluding(self.boundary);
            let grace = if grace.is_zero() {
                grace
            } else {
                grace + CLIENT_MARGIN
            };
            self.entrants = Some(OrphanCleanup::with_grace(
                tree,
                self.policy.signal,
                grace,
                self.policy.kill_wait,
                event_log,
            ));
        }
    }

    /// KILLs every command's processes, and leaves the boundary and its supervisors to report on that.
    pub fn kill_commands(&self, event_log: &mut EventLog) -> bool {
        let supervisors = Tree::below(self.boundary.and_then(proc::translate)).top_level();
        let kill_below = |supervisor: ProcessHandle| {
            Sweeper::new(Tree::below(Some(supervisor.process.pid)), None).kill_all()
        };
        let processes = supervisors
            .into_iter()
            .filter_map(ProcessHandle::open)
            .map(kill_below)
            .sum();
        if processes > 0 {
            event_log.record(LogEvent::Escalated { processes });
        }
        processes > 0
    }

    /// After a boundary that has reported: waits for it to go. Returns whether it did.
    pub fn see_off(
        &mut self,
        report: &mut Report,
        signals: &SignalFd,
        event_log: &mut EventLog,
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
            self.attend(event_log);
        }
        if report.survivor_count == 0 && OwnNamespace::claim().is_some_and(OwnNamespace::has_others)
        {
            self.stop_entrants(self.policy.grace_for_leftovers(), event_log);
        }
        if let Some(entrants) = self.entrants.take().filter(|_| report.survivor_count == 0) {
            self.complete(entrants, report, signals, event_log);
        }
        self.is_gone()
    }

    /// After a boundary that has not reported: KILLs it and all that is left below us.
    pub fn clear_up(&mut self, report: &mut Report, signals: &SignalFd, event_log: &mut EventLog) {
        if let Some(boundary) = self.boundary {
            let _ = signals::send(boundary, Signal::KILL);
        }
        let tree = Tree::own_with_namespace().excluding_proc_pids(&self.bystanders.0);
        self.complete(
            OrphanCleanup::at_once(tree, self.policy.kill_wait),
            report,
            signals,
            event_log,
        );
    }

    fn complete(
        &mut self,
        mut cleanup: OrphanCleanup,
        report: &mut Report,
        signals: &SignalFd,
        event_log: &mut EventLog,
    ) {
        self.reap();
        while !cleanup.advance(event_log) {
            Poll::default()
                .read(signals)
                .until(cleanup.wake_at())
                .wait();
            signals.drain_for_term();
            self.reap();
        }
        cleanup.add_to_report(report, event_log);
    }
}
