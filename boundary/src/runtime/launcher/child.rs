//! Does the launcher's duties as the parent of the boundary process: it resumes that process if it
//! is suspended, waits for it to exit, and ends whatever it leaves behind.

use std::time::{Duration, Instant};

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Report};
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::kill_note::KillNote;
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::tree::proc::{self, ProcessHandle};
use boundary_supervisor::tree::{Tree, sweeper::Sweeper};
use boundary_sys::namespace::OwnNamespace;
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, ChildEvent};
use boundary_sys::signal::{self, Signal, SignalFd};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::runtime::boundary_setup::become_subreaper;
use crate::runtime::orphan_cleanup::OrphanCleanup;

/// A boundary process that has reported gets at least this long to exit.
const MIN_EXIT_WAIT: Duration = Duration::from_secs(1);

/// The container's other processes get this much more grace than the command. One of them may be a
/// `boundary exec`, which still has a report to write once its command is killed.
const EXTRA_GRACE: Duration = Duration::from_millis(250);

/// The children that this process had before it became the launcher, as after
/// `helper & exec boundary run`. They are not the command's, so a clean-up spares them.
pub(super) struct InheritedChildren(Vec<i32>);

impl InheritedChildren {
    /// Lists the present children, so it must be called before the boundary process is forked.
    pub(super) fn list() -> Self {
        // Usually there are none, and `waitid` tells that faster than /proc does.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        match waitid(WaitId::All, options) {
            Ok(_) => Self(Tree::own().top_level()),
            Err(_) => Self(Vec::new()),
        }
    }

    /// Kills and reaps every other child with its descendants, after a set-up that was stopped.
    /// The result holds only the survivors, since none of these processes is the command's.
    pub(super) fn kill_others(&self, kill_wait: Duration) -> Report {
        let _ = become_subreaper();
        let event_log = &mut EventLog::silent();
        let tree = Tree::own().excluding_proc_pids(&self.0);
        let mut cleanup = OrphanCleanup::at_once(tree, kill_wait);
        cleanup.run_to_end(None, event_log, || {
            process::reap_children(|_| {});
        });
        let mut swept = Report::accumulator();
        cleanup.add_to_report(&mut swept, event_log);
        let mut report = Report::accumulator();
        (report.survivors, report.survivor_count) = (swept.survivors, swept.survivor_count);
        report
    }
}

/// The boundary process that this launcher has forked.
pub(super) struct ChildBoundary {
    /// This is `None` once the process is reaped, since its PID may then be reused.
    pid: Option<Pid>,
    /// Helpers such as the gateway, which are our children too, until they are reaped.
    pub(super) helpers: Vec<Pid>,
    policy: StopPolicy,
    inherited_children: InheritedChildren,
    kill_note: KillNote,
    /// If we are PID 1, this stops the container's other processes while the command stops.
    container_cleanup: Option<OrphanCleanup>,
}

impl ChildBoundary {
    pub(super) fn new(
        pid: Pid,
        policy: StopPolicy,
        inherited_children: InheritedChildren,
        kill_note: KillNote,
    ) -> Self {
        Self {
            pid: Some(pid),
            helpers: Vec::new(),
            policy,
            inherited_children,
            kill_note,
            container_cleanup: None,
        }
    }

    pub(super) fn has_exited(&self) -> bool {
        self.pid.is_none()
    }

    /// Returns when [`Self::advance`] is due even if no signal arrives.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.container_cleanup.as_ref()?.wake_at()
    }

    /// Reaps our children, and continues the stop of the container's other processes.
    pub(super) fn advance(&mut self, event_log: &mut EventLog) {
        self.reap();
        if let Some(cleanup) = &mut self.container_cleanup
            && !cleanup.is_over()
        {
            cleanup.advance(event_log);
        }
    }

    fn reap(&mut self) {
        process::reap_children(|event| match event {
            ChildEvent::Ended(pid, _) if self.pid == Some(pid) => self.pid = None,
            ChildEvent::Ended(pid, _) => self.helpers.retain(|helper| *helper != pid),
            // A suspended boundary process could not keep its deadlines, and a suspended helper
            // would leave every connection or rename hanging.
            ChildEvent::Suspended(pid, _)
                if self.pid == Some(pid) || self.helpers.contains(&pid) =>
            {
                let _ = signal::send(pid, Signal::CONT);
            }
            _ => {}
        });
    }

    /// Begins to stop the container's other processes with this grace, if we are its PID 1.
    pub(super) fn stop_rest_of_container(&mut self, mut grace: Duration, event_log: &mut EventLog) {
        if OwnNamespace::claim().is_none() || self.container_cleanup.is_some() {
            return;
        }
        if !grace.is_zero() {
            grace += EXTRA_GRACE;
        }
        self.container_cleanup = Some(OrphanCleanup::with_grace(
            Tree::own_with_namespace().excluding(self.helpers.iter().copied().chain(self.pid)),
            self.policy.signal,
            grace,
            self.policy.kill_wait,
            event_log,
        ));
    }

    /// Sends KILL to the processes of every command, and returns whether there were any. The
    /// boundary process and its supervisors are spared so that they can report.
    pub(super) fn kill_commands(&self, cause: Cause, event_log: &mut EventLog) -> bool {
        self.kill_note.write(cause);
        let supervisors = Tree::below(self.pid.and_then(proc::translate)).top_level();
        let mut processes = 0;
        for pid in supervisors {
            if let Some(supervisor) = ProcessHandle::open(pid) {
                let tree = Tree::below(Some(supervisor.process.pid));
                processes += Sweeper::new(tree, None).kill_all();
            }
        }
        if processes > 0 {
            event_log.record(LogEvent::Escalated { processes });
        }
        processes > 0
    }

    /// Waits a bounded time for a boundary process that has reported to exit. If we are PID 1, this
    /// also ends the container's other processes.
    pub(super) fn wait_for_exit(
        &mut self,
        report: &mut Report,
        signals: &SignalFd,
        event_log: &mut EventLog,
    ) {
        // A namespace cannot end before its last member, and the supervisor has already waited in
        // vain for any survivor that the report's error names.
        let timeout = if report.error.is_some() {
            MIN_EXIT_WAIT
        } else {
            self.policy.kill_wait.max(MIN_EXIT_WAIT)
        };
        let deadline = Instant::now() + timeout;
        self.reap();
        while !self.has_exited() && Instant::now() < deadline {
            Poll::default()
                .read(signals)
                .until(deadline)
                .until(self.wake_at())
                .wait();
            signals.drain_for_term();
            self.advance(event_log);
        }

        if report.survivor_count > 0 {
            return;
        }
        if OwnNamespace::claim().is_some_and(OwnNamespace::has_others) {
            self.stop_rest_of_container(self.policy.grace_for_leftovers(), event_log);
        }
        if let Some(mut cleanup) = self.container_cleanup.take() {
            cleanup.run_to_end(Some(signals), event_log, || self.reap());
            cleanup.add_to_report(report, event_log);
        }
    }

    /// Kills a boundary process that has not reported, and everything that is left below us.
    pub(super) fn kill_with_tree(
        &mut self,
        report: &mut Report,
        signals: &SignalFd,
        event_log: &mut EventLog,
    ) {
        if let Some(pid) = self.pid {
            let _ = signal::send(pid, Signal::KILL);
        }
        let tree = Tree::own_with_namespace().excluding_proc_pids(&self.inherited_children.0);
        let mut cleanup = OrphanCleanup::at_once(tree, self.policy.kill_wait);
        cleanup.run_to_end(Some(signals), event_log, || self.reap());
        cleanup.add_to_report(report, event_log);
    }
}
