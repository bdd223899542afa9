//! A running command that came by `exec`, which ties a supervisor to its client.

use boundary_report::Cause;
use boundary_supervisor::channel::{DownChannel, UpChannel};
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::tree::Tree;
use boundary_sys::poll::{Poll, Ready};
use rustix::process::Pid;

use super::admission::AdmittedExec;
use super::history::CommandHistory;
use crate::runtime::init::supervisor_handle::{SupervisorHandle, next_orders};

pub(super) struct Command {
    pub(super) id: u64,
    pub(super) title: String,
    pub(super) supervisor: SupervisorHandle,
    /// The client asked for the command to become a job as soon as it has started.
    pub(super) is_detached: bool,
    /// The command has released its client, and runs on without it.
    pub(super) is_job: bool,
    client: UpChannel,
}

impl Command {
    /// Closes the boundary's copies of the command's descriptors, which the supervisor now has.
    pub(super) fn new(
        admitted: AdmittedExec,
        pid: Pid,
        channel: DownChannel,
        client: UpChannel,
    ) -> Self {
        let exec = admitted.exec;
        Self {
            id: admitted.id,
            title: exec.title,
            supervisor: SupervisorHandle::new(pid, channel, exec.policy, admitted.evidence),
            is_detached: exec.is_detached,
            is_job: false,
            client,
        }
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.client.watch(poll);
        self.supervisor.watch(poll);
    }

    pub(super) fn take_orders(&mut self, ready: &Ready) {
        // A closed channel is no longer watched, so the loss of a client is seen only once.
        if !ready.has(&self.client) {
            return;
        }
        for order in next_orders(&mut self.client) {
            self.supervisor.order(order);
        }
        // A job's client is free to go, and stays only to watch a stop file.
        if self.client.is_closed() && !self.is_job {
            self.supervisor.order(Order::Kill(Cause::LauncherLost));
        }
    }

    /// Begins the stop that `boundary stop` has asked for.
    pub(super) fn stop(&mut self) {
        let signal = self.supervisor.policy.signal;
        self.supervisor.order(Order::Stop(Cause::StopFile, signal));
    }

    /// Does what is due. Once the command is gone, it tells the client and returns the report.
    pub(super) fn advance(
        &mut self,
        ready: &Ready,
        find_orphans: impl Fn() -> Tree,
        history: &mut CommandHistory,
    ) -> Option<FinalReport> {
        let mut notices = Vec::new();
        let final_report = self.supervisor.advance(
            ready.has(&self.supervisor),
            |notice| notices.push(notice),
            find_orphans,
        );
        for notice in &notices {
            self.is_job |= matches!(notice, Notice::Released(_));
        }
        // The evidence may go to the caller's pipes, so it is closed before the client can return.
        if self.is_job && !self.is_detached {
            self.supervisor.evidence.close();
        }
        for notice in notices {
            self.client.send(notice);
        }

        let mut final_report = final_report?;
        let evidence = &self.supervisor.evidence;
        let mut was_lost_as_job = false;
        if !final_report.is_recorded
            && let Some(report) = evidence.report_of_lost_layer(&final_report.report)
        {
            // The client will report that the leftovers became a job, whose end is then this loss.
            was_lost_as_job = report.job.is_some() && !self.is_detached;
            if !was_lost_as_job {
                *final_report.report = report;
            }
        }
        // If the supervisor could not write the report, a client that is still there does so,
        // because it can afford to wait for a slow reader.
        if self.client.is_closed() || self.is_job {
            self.supervisor.evidence.record(&mut final_report);
        }
        self.is_job |= was_lost_as_job;
        self.supervisor.evidence.close();
        // This comes first, so that a client that has returned finds its command in the log.
        history.add(self.id, &self.title, &final_report.report);
        self.client.send(Notice::Finished(final_report.clone()));
        Some(final_report)
    }
}
