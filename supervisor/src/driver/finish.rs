//! Reports on the command once its output is delivered, and then exits or carries on as a job.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, FAILED};
use boundary_sys::{poll, process};
use rustix::event::PollFlags;

use super::supervisor::Supervisor;
use super::task::JobPlan;
use crate::descriptors;
use crate::evidence::add_usage_of_children;
use crate::lifecycle::{Ending, Event};
use crate::message::{FinalReport, Notice, Order};
use crate::output::log::JobLog;

impl Supervisor<'_> {
    pub(super) fn finish_if_drained(&mut self) {
        let Some(drain) = &mut self.output_drain else {
            return;
        };
        let ending = drain.ending;
        let now = Instant::now();
        if self.is_stop_requested {
            if ending == Ending::Released && self.job.is_some() {
                // Leftovers that are being stopped will never be a job, so their end is awaited.
                self.output_drain = None;
                return;
            }
            drain.limit_wait(now);
        }
        if let Some(relay) = &mut self.relay
            && !drain.is_over(relay, now)
        {
            return;
        }
        let is_already_job = self.evidence.report.job.is_some();
        match (ending, self.job.take()) {
            (Ending::Released, Some(job)) => self.release_caller(job),
            (Ending::Released, None) if is_already_job => self.output_drain = None,
            _ => self.report_and_exit(ending, self.lifecycle.cause()),
        }
    }

    /// Reports on the command, and carries on as a job for its leftovers.
    fn release_caller(&mut self, job: JobPlan) {
        self.output_drain = None;
        let log = match JobLog::create(job.log_folder, job.id) {
            Ok(log) => log,
            Err(error) => {
                self.evidence.report.fail(FAILED, error);
                self.handle(Event::Stop(Cause::Exited, self.policy.signal));
                return;
            }
        };
        self.evidence.report.job = Some(job.id);
        let mut final_report = self.final_report(Ending::Released, self.lifecycle.cause());
        self.evidence.record(&mut final_report);
        self.evidence.close();
        self.policy.timeout = None;
        self.lifecycle.forget_cause();
        self.become_job(log, final_report);
    }

    /// Closes all that belongs to the caller, and only then tells it that it may go.
    pub(super) fn become_job(&mut self, log: JobLog, final_report: FinalReport) {
        if let Some(relay) = &mut self.relay {
            relay.divert(log);
        }
        descriptors::replace_stderr(None);
        self.links.launcher = None;
        self.links.boundary.send(Notice::Released(final_report));
    }

    fn final_report(&mut self, ending: Ending, cause: Cause) -> FinalReport {
        self.given_terminals.take_back();
        self.hooks.after_end();
        let mut report = self.evidence.report.clone();
        // A layer above may have left us no process to kill. But it gives its order whenever we are
        // late, even if the tree has ended without KILL.
        report.escalated |= self.is_kill_ordered && self.tree_control.has_any_died_of_kill;
        self.tree_control.add_to_report(ending, &mut report);
        if let Some(relay) = &mut self.relay {
            relay.close_caller_ends();
            relay.add_to_report(&mut report);
        }
        add_usage_of_children(&mut report);
        let main_exit = self.lifecycle.main_exit();
        report.conclude(cause, main_exit, self.policy.preserve_status);
        self.hooks.account(&mut report);
        FinalReport {
            diagnosed_usage: self.diagnosed_usage,
            ..report.into()
        }
    }

    pub(super) fn report_and_exit(&mut self, ending: Ending, mut cause: Cause) -> ! {
        // A layer above gives this order before it kills, so it may be why the tree is empty.
        while let Some(order) = self.links.boundary.receive() {
            self.is_kill_ordered |= matches!(order, Order::Kill(_));
        }
        if self.links.boundary.is_closed() {
            cause = Cause::SupervisorLost;
            let report = &mut self.evidence.report;
            report.fail(FAILED, "the boundary process was killed");
            // The launcher writes the report in this case, unless it is gone too.
            if self.is_launcher_alive() {
                self.evidence.sinks.clear();
            }
        }
        let mut final_report = self.final_report(ending, cause);
        self.evidence.record(&mut final_report);
        self.evidence.event_log.record(LogEvent::LayerExited);
        self.links.boundary.send(Notice::Finished(final_report));
        process::exit(0)
    }

    fn is_launcher_alive(&self) -> bool {
        match &self.links.launcher {
            // With no flags, only a hang-up or an error makes the socket ready.
            Some(socket) => !poll::is_ready(socket, PollFlags::empty()),
            None => false,
        }
    }
}
