//! Holds the supervisor's state, and carries out the lifecycle's actions.

use std::os::fd::OwnedFd;
use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, seconds};

use super::output_drain::OutputDrain;
use super::task::{JobPlan, SupervisorLinks};
use super::tree_control::TreeControl;
use crate::evidence::Evidence;
use crate::lifecycle::{Action, Ending, Event, Lifecycle};
use crate::message::Notice;
use crate::output::Relay;
use crate::policy::StopPolicy;
use crate::tree::Tree;
use crate::waits::{self, InputWatch};
use crate::workload::{CommandHooks, RootTerminals};
use crate::writer::print_line;

/// The survivors are listed at most this often, for as long as processes keep dying meanwhile.
const LAST_LOOKS: usize = 4;

pub(super) struct Supervisor<'a> {
    pub(super) lifecycle: Lifecycle,
    pub(super) policy: StopPolicy,
    pub(super) evidence: Evidence,
    pub(super) links: SupervisorLinks,
    pub(super) started: Instant,
    pub(super) tree_control: TreeControl,
    /// The plan is taken out when the command becomes a job.
    pub(super) job: Option<JobPlan>,
    /// While this is open, a detached command's terminal can get more input.
    pub(super) job_input: Option<OwnedFd>,
    pub(super) hooks: &'a mut dyn CommandHooks,
    pub(super) relay: Option<Relay>,
    /// This is set while `--input-timeout` can still begin a stop.
    pub(super) input_watch: Option<InputWatch>,
    /// These terminals belong to the user of `--user` until the caller is told to go on.
    pub(super) given_terminals: RootTerminals,
    /// This is set once the outcome is known and only output is left to deliver.
    pub(super) output_drain: Option<OutputDrain>,
    /// After a limit, the process that the diagnosis names has used this much of it.
    pub(super) diagnosed_usage: u64,
    /// Any request for a stop sets this, even one that came too late to be the cause.
    pub(super) is_stop_requested: bool,
    pub(super) has_announced_kill: bool,
    /// A layer above has ordered KILL, and may be sending it too.
    pub(super) is_kill_ordered: bool,
}

impl Supervisor<'_> {
    /// Passes an event to the lifecycle, and carries out the actions that follow from it.
    pub(super) fn handle(&mut self, event: Event) {
        if matches!(event, Event::Stop(..) | Event::ShutDown(_) | Event::Kill(_)) {
            self.is_stop_requested = true;
        }
        for action in self.lifecycle.handle(event, Instant::now()) {
            self.perform(action);
        }
    }

    fn perform(&mut self, action: Action) {
        let event_log = &mut self.evidence.event_log;
        match action {
            Action::Begin(cause) => {
                self.is_stop_requested = true;
                event_log.record(LogEvent::StopRequested { cause });
                if cause.is_deadline_or_limit() {
                    self.examine_tree(cause);
                }
            }
            Action::Announce(grace) => {
                self.input_watch = None;
                let notice = Notice::Stopping(self.lifecycle.cause(), grace);
                self.links.boundary.send(notice);
            }
            Action::Signal(signal, targets) => self.tree_control.stop(signal, targets, event_log),
            Action::Repeat(signal, targets) => self.tree_control.repeat(signal, targets, event_log),
            Action::CheckStuck(signal, targets) => {
                let kill_at = self.lifecycle.kill_at();
                let must_end_input = self
                    .tree_control
                    .check_stuck(signal, targets, kill_at, event_log);
                if must_end_input && let Some(relay) = &mut self.relay {
                    relay.end_terminal_input();
                }
            }
            Action::Kill(targets) => {
                let namespace = self.links.namespace;
                self.tree_control.kill(targets, namespace, event_log);
                if !self.has_announced_kill {
                    self.has_announced_kill = true;
                    self.links.boundary.send(Notice::Killing);
                }
            }
            Action::CheckBusy => {
                if !self.tree_control.is_any_busy() {
                    self.handle(Event::Settled);
                }
            }
            Action::Heartbeat => {
                let elapsed = self.started.elapsed();
                print_line(format_args!("still running after {elapsed:.1?}"));
            }
            Action::Release => self.begin_drain(Ending::Released),
            Action::Finish(Ending::Survivors) => self.give_up(),
            Action::Finish(ending) => self.begin_drain(ending),
        }
    }

    /// Notes in the report what the tree is doing, before the stop signal changes that.
    fn examine_tree(&mut self, cause: Cause) {
        if self.policy.diagnosis_time.is_zero() {
            return;
        }
        let started = Instant::now();
        let findings = waits::examine(&Tree::own(), Some(cause), self.policy.diagnosis_time);
        let report = &mut self.evidence.report;
        report.add_processes(&findings.processes, !findings.is_complete);
        report.diagnosis = findings.diagnosis;
        self.diagnosed_usage = findings.diagnosed_usage;
        // The process that was to blame is no longer there to be named.
        if self.hooks.exceeded_limit() == Some(Cause::MemoryLimit) {
            report.diagnosis = Some("the kernel has killed a process for its memory".into());
        }
        self.lifecycle.postpone_stop(started.elapsed());
    }

    /// Ends the wait after KILL. The tree may have died since it was last reaped, since a sweep of
    /// it takes time. So the survivors are listed first, and count only if a child remains after.
    fn give_up(&mut self) {
        for _ in 0..LAST_LOOKS {
            self.tree_control.note_survivors();
            let reaped = self.tree_control.reap(&mut self.evidence.event_log, |_| {});
            let Some(Event::Reaped { main, tree_empty }) = reaped else {
                break;
            };
            if let Some(exit) = main {
                self.lifecycle.record_main_exit(exit);
            }
            if tree_empty {
                return self.begin_drain(Ending::Empty);
            }
        }
        self.begin_drain(Ending::Survivors);
    }

    /// Stops the clock and the reading of output, now that the command's outcome is known.
    fn begin_drain(&mut self, ending: Ending) {
        self.input_watch = None;
        self.evidence.report.wall_seconds = seconds(self.started.elapsed());
        if ending == Ending::Empty {
            self.evidence.event_log.record(LogEvent::TreeEmpty);
        }
        if let Some(relay) = &mut self.relay {
            relay.seal();
            let is_report_due = ending != Ending::Released || self.job.is_some();
            if is_report_due && !relay.is_delivered() {
                self.links.boundary.send(Notice::Draining);
            }
        }
        let deadline = self.policy.timeout.map(|timeout| self.started + timeout);
        self.output_drain = Some(OutputDrain::new(ending, deadline));
    }
}
