//! Relays between the caller and the boundary process until the command has ended.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Report, seconds};
use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::evidence::add_usage_of_children;
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::writer::print_error;
use boundary_sys::poll::Poll;
use boundary_sys::signal::{Origin, ReceivedSignal, Signal};
use rustix::net::{Shutdown, shutdown};
use rustix::process::getpid;

use super::child::ChildBoundary;
use super::context::LaunchContext;
use super::early_stop::EarlyStop;
use super::remote::RemoteBoundary;
use crate::runtime::terminal::Terminal;
use crate::runtime::terminal::job_control::JobControl;
use crate::spec::{Route, Routing, Spec};

/// The boundary process at the other end of the launcher's channel.
pub(super) enum BoundaryPeer {
    Child(Box<ChildBoundary>),
    Remote(RemoteBoundary),
}

pub(super) struct Launcher {
    policy: StopPolicy,
    routing: Routing,
    context: Box<LaunchContext>,
    job_control: JobControl,
    channel: DownChannel,
    boundary: BoundaryPeer,
    /// Decides when the boundary process has taken too long, so that the launcher must step in.
    backstop: Backstop,
    has_requested_stop: bool,
}

impl Launcher {
    pub(super) fn new(
        spec: Spec,
        context: Box<LaunchContext>,
        channel: DownChannel,
        boundary: BoundaryPeer,
        terminal: Option<Terminal>,
    ) -> Self {
        let backstop = Backstop::new(spec.policy, Allowance::FOR_BOUNDARY, context.started);
        Self {
            policy: spec.policy,
            routing: spec.triggers.routing,
            context,
            job_control: JobControl::new(terminal),
            channel,
            boundary,
            backstop,
            has_requested_stop: false,
        }
    }

    /// Waits for the command to end, restores the caller's terminal, and records the report.
    pub(super) fn run(mut self) -> Box<Report> {
        let received = self.wait_for_report();
        if received.is_none()
            && let Some(stop) = self.withdraw_for_stop()
        {
            self.context.exit_after(stop);
        }
        let was_cut_short = match &received {
            Some(FinalReport { report, .. }) => {
                report.cause != Cause::Exited || report.signal.is_some()
            }
            None => true,
        };
        if let Some(terminal) = &mut self.job_control.terminal {
            terminal.give_back(was_cut_short);
            // A PID namespace cannot end while a helper is in one of its process groups.
            terminal.stop_helpers();
        }
        let final_report = match received {
            Some(mut final_report) => {
                self.wait_for_boundary_exit(&mut final_report.report);
                final_report
            }
            None => self.recover_from_lost_boundary(),
        };
        // A tree that outlived its boundary process may have taken the terminal again.
        if let Some(terminal) = &self.job_control.terminal {
            terminal.give_back(was_cut_short);
        }
        if let Some(guard) = &self.context.terminal_modes {
            guard.restore(final_report.report.cause, was_cut_short);
        }
        if self.context.stop_triggers.is_lock_removed() {
            print_error(
                "the state folder's lock was removed, so the boundary has stopped and left no \
                 report there",
            );
        }
        self.context.finish(final_report)
    }

    /// Returns the report of the boundary process, or `None` if it died or stopped answering.
    fn wait_for_report(&mut self) -> Option<FinalReport> {
        loop {
            if let Some(terminal) = &mut self.job_control.terminal {
                terminal.advance();
            }
            while let Some(received) = self.context.signals.receive() {
                self.handle_signal(received);
            }
            if let Some(cause) = self.context.stop_triggers.check() {
                self.request_stop(cause, self.policy.signal);
            }
            // Reaping comes before reading, so that every notice of a dead boundary has arrived.
            let mut has_exited = false;
            if let BoundaryPeer::Child(child) = &mut self.boundary {
                child.advance(&mut self.context.evidence.event_log);
                has_exited = child.has_exited();
            }
            // The time is taken before the notices are read. Otherwise a launcher that is held up
            // here would withdraw a command that the boundary has accepted meanwhile.
            let read_at = Instant::now();
            while let Some(notice) = self.channel.receive() {
                if let Some(final_report) = self.handle_notice(notice) {
                    return Some(final_report);
                }
            }
            self.job_control.note_notices_read();
            if has_exited || self.channel.is_closed() {
                return None;
            }
            if self.withdraw_at().is_some_and(|due| due <= read_at) {
                return None;
            }
            match self.backstop.tick(Instant::now()) {
                Some(Intervention::Abandon) => return None,
                Some(Intervention::KillTree(cause)) => self.kill_tree(cause),
                None => {}
            }
            // Sleeping comes last, since a stop file may be older than our watch on its folder.
            self.sleep_until_event();
        }
    }

    fn sleep_until_event(&self) {
        if self.channel.is_closed() {
            return;
        }
        let mut poll = Poll::default();
        self.channel.watch(&mut poll);
        self.context.stop_triggers.watch(&mut poll);
        if let Some(terminal) = &self.job_control.terminal {
            terminal.watch(&mut poll);
        }
        if let BoundaryPeer::Child(child) = &self.boundary {
            poll.until(child.wake_at());
        }
        poll.read(&self.context.signals)
            .until(self.backstop.wake_at())
            .until(self.withdraw_at())
            .wait();
    }

    /// Acts on a notice, and returns the report if the notice ends the launcher's wait.
    fn handle_notice(&mut self, notice: Notice) -> Option<FinalReport> {
        self.backstop.note_notice(&notice, Instant::now());
        match (notice, &mut self.boundary) {
            (Notice::Released(released), BoundaryPeer::Remote(remote)) if remote.is_detaching() => {
                remote.detach(released.report.job);
                // We now wait for the job in a forked process, and the report is not ours to write.
                self.context.evidence.sinks.clear();
                self.context.stop_triggers.renew_after_fork();
            }
            (Notice::Finished(final_report) | Notice::Released(final_report), _) => {
                return Some(final_report);
            }
            (Notice::Accepted(report), BoundaryPeer::Remote(remote)) => {
                remote.note_acceptance(report.command_id);
                self.context.evidence.report = report;
            }
            (Notice::Stopping(_, Some(grace)), BoundaryPeer::Child(child)) => {
                child.stop_rest_of_container(grace, &mut self.context.evidence.event_log);
            }
            (Notice::Suspended(signal), _) => {
                if let Some(order) = self.job_control.command_suspended(signal) {
                    self.channel.send(order);
                }
            }
            _ => {}
        }
        None
    }

    fn handle_signal(&mut self, received: ReceivedSignal) {
        if is_self_inflicted(received) {
            return;
        }
        if let BoundaryPeer::Remote(remote) = &mut self.boundary
            && let Some(watch) = &self.context.watch
            && let Some(stop) = watch.conditions().stop_for(received.signal)
        {
            remote.note_stop(stop);
        }
        let route = self.routing.route(received.signal);
        match self.job_control.reroute(received, route) {
            Route::Stop(signal) => self.request_stop(Cause::Signal, signal),
            Route::StopOrForward(signal, _) if self.backstop.cause().is_none() => {
                self.request_stop(Cause::Signal, signal);
            }
            Route::StopOrForward(signal, recipient) | Route::Forward(signal, recipient) => {
                self.channel.send(Order::Forward(signal, recipient));
            }
            Route::ForwardAndSuspend(signal, recipient) => {
                if let Some(signal) = signal {
                    self.channel.send(Order::Forward(signal, recipient));
                }
                self.job_control.suspend_launcher(signal);
            }
            Route::Expire => self.request_stop(Cause::Timeout, self.policy.signal),
            Route::Ignore => {}
        }
    }

    /// Orders a stop. Only the first request counts, so a repeated one cannot move the deadline.
    fn request_stop(&mut self, cause: Cause, signal: Signal) {
        if self.has_requested_stop {
            return;
        }
        self.has_requested_stop = true;
        self.context.log_stop_request(cause);
        if let BoundaryPeer::Remote(remote) = &mut self.boundary {
            remote.note_stop(EarlyStop::new(cause));
        }
        let order = Order::Stop(cause, signal);
        self.backstop.note_order(order, Instant::now());
        self.channel.send(order);
        self.context.stop_triggers.disarm();
    }

    /// Kills the commands, because the layers below have not done so in time.
    fn kill_tree(&mut self, cause: Cause) {
        self.channel.send(Order::Kill(cause));
        let evidence = &mut self.context.evidence;
        if let BoundaryPeer::Child(child) = &self.boundary {
            let has_killed = child.kill_commands(cause, &mut evidence.event_log);
            evidence.report.escalated |= has_killed;
        }
        self.backstop.note_intervention(Instant::now());
    }

    /// Waits for a boundary process that has reported. A remote one lives on for other commands.
    fn wait_for_boundary_exit(&mut self, report: &mut Report) {
        let BoundaryPeer::Child(child) = &mut self.boundary else {
            return;
        };
        let event_log = &mut self.context.evidence.event_log;
        child.wait_for_exit(report, &self.context.signals, event_log);
        if !child.has_exited() && report.error.is_none() {
            print_error(
                "the command is gone, but a process that entered its namespace has not been reaped",
            );
        }
    }

    /// Ends what is left of a boundary process that has not reported, and reports in its place.
    fn recover_from_lost_boundary(&mut self) -> FinalReport {
        if let BoundaryPeer::Remote(remote) = &self.boundary {
            if self.channel.is_closed() {
                remote.wait_for_its_launcher(&self.channel, self.policy.kill_wait);
            }
            if !remote.has_accepted {
                self.withdraw_request();
            }
        }
        let evidence = &mut self.context.evidence;
        if let BoundaryPeer::Remote(remote) = &self.boundary
            && !remote.has_accepted
        {
            return evidence.failure(Cause::StartFailed, remote.explain_why_not_accepted());
        }

        let cause = Cause::SupervisorLost;
        evidence.event_log.record(LogEvent::StopRequested { cause });
        let message = "the boundary process was killed or stopped answering";
        let mut final_report = evidence.failure(cause, message);
        let report = &mut final_report.report;
        if let BoundaryPeer::Child(child) = &mut self.boundary {
            child.kill_with_tree(report, &self.context.signals, &mut evidence.event_log);
        }
        add_usage_of_children(report);
        report.wall_seconds = seconds(self.context.started.elapsed());
        final_report
    }

    fn withdraw_at(&self) -> Option<Instant> {
        match &self.boundary {
            BoundaryPeer::Remote(remote) => remote.withdraw_at(),
            BoundaryPeer::Child(_) => None,
        }
    }

    /// Withdraws a request that a stop has overtaken, and returns that stop if it was in time.
    fn withdraw_for_stop(&mut self) -> Option<EarlyStop> {
        if self.withdraw_at().is_none() || self.channel.is_closed() {
            return None;
        }
        self.withdraw_request();
        match &self.boundary {
            BoundaryPeer::Remote(remote) => remote.early_stop(),
            BoundaryPeer::Child(_) => None,
        }
    }

    /// Makes sure that a remote boundary which has not accepted the command by now never runs it.
    fn withdraw_request(&mut self) {
        let _ = shutdown(&self.channel, Shutdown::Both);
        // The acceptance may have arrived just before the shutdown.
        if let Some(notice) = self.channel.receive() {
            self.handle_notice(notice);
        }
    }
}

/// Returns whether the launcher caused this signal itself, so that it is not for the command.
fn is_self_inflicted(ReceivedSignal { signal, origin }: ReceivedSignal) -> bool {
    // We send ourselves the signals of job control, and the kernel names us as the sender of those
    // that follow a write. Any other signal with our PID was sent by the caller before its `exec`.
    let may_be_ours = signal.is_job_control()
        || [Signal::CONT, Signal::CHLD, Signal::PIPE, Signal::XFSZ].contains(&signal);
    origin == Origin::Event || (may_be_ours && origin == Origin::Process(Some(getpid())))
}
