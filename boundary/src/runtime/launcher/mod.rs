//! The outermost process, which stands in for the command in the caller's world: it takes the caller's signals,
//! watches the stop file, bounds the wait, and ends as the command did.

mod child;
mod context;
pub mod remote;
mod start;
pub mod stop_file;
mod stop_triggers;

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::seconds;
use boundary_report::{Cause, Report};
use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::writer::print_error;
use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use boundary_sys::signals::{Origin, ReceivedSignal};
use rustix::net::{Shutdown, shutdown};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use self::child::Child;
use self::context::LaunchContext;
pub use self::start::run;
use crate::runtime::terminal::Terminal;
use crate::runtime::terminal::job_control::JobControl;
use crate::spec::{Route, Routing, Spec};
use crate::state::folder::StateFolder;

struct Launcher {
    policy: StopPolicy,
    routing: Routing,
    context: LaunchContext,
    job_control: JobControl,
    channel: DownChannel,
    below: Below,
    backstop: Backstop,
    has_asked_to_stop: bool,
}

/// The boundary at the other end of the channel.
enum Below {
    Child(Box<Child>),
    Remote {
        folder: StateFolder,
        is_accepted: bool,
        on_detach: Option<Box<dyn FnOnce(u64)>>,
    },
}

impl Launcher {
    fn new(
        spec: Spec,
        context: LaunchContext,
        channel: DownChannel,
        below: Below,
        terminal: Option<Terminal>,
    ) -> Self {
        Self {
            policy: spec.policy,
            routing: spec.triggers.routing,
            context,
            job_control: JobControl::new(terminal),
            channel,
            below,
            backstop: Backstop::new(spec.policy, Allowance::FOR_BOUNDARY, Instant::now()),
            has_asked_to_stop: false,
        }
    }

    fn run(mut self) -> Report {
        let reported = self.attend();
        let was_cut_short = reported
            .as_ref()
            .is_none_or(|it| it.report.cause != Cause::Exited || it.report.signal.is_some());
        if let Some(terminal) = &mut self.job_control.terminal {
            terminal.give_back(was_cut_short);
            terminal.stop_helpers();
        }
        let final_report = match reported {
            Some(final_report) => self.see_off(final_report),
            None => self.clear_up(),
        };
        // A tree that has outlived its boundary may have taken it again.
        if let Some(terminal) = &self.job_control.terminal {
            terminal.give_back(was_cut_short);
        }
        if let Some(tty) = &self.context.tty_guard {
            tty.restore(final_report.report.cause, was_cut_short);
        }
        if self.context.stop_triggers.is_lock_removed() {
            print_error(
                "the state folder's lock was removed, so the boundary has stopped and left no report there",
            );
        }
        conclude(final_report, self.context.evidence)
    }

    /// Returns the boundary's verdict, or `None` if it was lost.
    fn attend(&mut self) -> Option<FinalReport> {
        loop {
            if let Some(terminal) = &mut self.job_control.terminal {
                terminal.admit();
            }
            while let Some(delivery) = self.context.signals.receive() {
                self.route(delivery);
            }
            if let Some(cause) = self.context.stop_triggers.alarm() {
                self.stop(cause, self.policy.signal);
            }
            // Reaping comes first, so that the last words of a boundary that is gone have all arrived.
            let is_gone = self
                .below
                .child()
                .is_some_and(|child| child.attend(&mut self.context.evidence.event_log));
            while let Some(notice) = self.channel.receive() {
                if let Some(final_report) = self.hear(notice) {
                    return Some(final_report);
                }
            }
            match self.backstop.tick(Instant::now()) {
                _ if is_gone || self.channel.is_closed() => return None,
                Some(Intervention::Abandon) => return None,
                Some(Intervention::KillTree(cause)) => {
                    self.channel.send(Order::Kill(cause));
                    let Evidence {
                        report, event_log, ..
                    } = &mut self.context.evidence;
                    report.escalated |= self
                        .below
                        .child()
                        .is_some_and(|child| child.kill_commands(event_log));
                    self.backstop.note_intervention(Instant::now());
                }
                None => {}
            }
            // Last, since a stop file may be older than our watch on its folder.
            self.wait();
        }
    }

    fn wait(&self) {
        let mut poll = Poll::default();
        self.channel.watch(&mut poll);
        self.context.stop_triggers.watch(&mut poll);
        if let Some(terminal) = &self.job_control.terminal {
            terminal.watch(&mut poll);
        }
        if let Below::Child(child) = &self.below {
            poll.until(child.wake_at());
        }
        if !self.channel.is_closed() {
            poll.read(&self.context.signals)
                .until(self.backstop.wake_at())
                .wait();
        }
    }

    fn hear(&mut self, notice: Notice) -> Option<FinalReport> {
        self.backstop.note_notice(&notice, Instant::now());
        match (notice, &mut self.below) {
            (
                Notice::Released(final_report),
                Below::Remote {
                    on_detach: on_detach @ Some(_),
                    ..
                },
            ) => {
                if let Some((on_detach, job)) = on_detach.take().zip(final_report.report.job) {
                    on_detach(job);
                }
                self.context.evidence.sinks.clear();
                self.context.stop_triggers.renew();
            }
            (Notice::Finished(final_report) | Notice::Released(final_report), _) => {
                return Some(final_report);
            }
            (Notice::Accepted(report), Below::Remote { is_accepted, .. }) => {
                (self.context.evidence.report, *is_accepted) = (*report, true);
            }
            (Notice::Stopping(_, Some(grace)), Below::Child(child)) => {
                child.stop_entrants(grace, &mut self.context.evidence.event_log);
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

    fn route(&mut self, delivery @ ReceivedSignal { signal, origin }: ReceivedSignal) {
        // Besides those that we do send ourselves, the kernel blames us for what follows a write. Any other with our
        // PID on it was sent by the caller, before it became us.
        let may_be_ours = signal.is_job_control()
            || [Signal::CONT, Signal::CHLD, Signal::PIPE, Signal::XFSZ].contains(&signal);
        if origin == Origin::Event || (may_be_ours && origin == Origin::Process(Some(getpid()))) {
            return;
        }
        match self
            .job_control
            .reroute(delivery, self.routing.route(signal))
        {
            Route::Stop(signal) => self.stop(Cause::Signal, signal),
            Route::StopOrForward(signal, _) if self.backstop.cause().is_none() => {
                self.stop(Cause::Signal, signal)
            }
            Route::StopOrForward(signal, to) | Route::Forward(signal, to) => {
                self.channel.send(Order::Forward(signal, to))
            }
            Route::Expire => self.stop(Cause::Timeout, self.policy.signal),
            Route::Ignore => {}
        }
    }

    fn stop(&mut self, cause: Cause, signal: Signal) {
        if !std::mem::replace(&mut self.has_asked_to_stop, true) {
            self.context
                .evidence
                .event_log
                .record(LogEvent::StopRequested { cause });
            self.backstop
                .note_order(Order::Stop(cause, signal), Instant::now());
            self.channel.send(Order::Stop(cause, signal));
            self.context.stop_triggers.stand_down();
        }
    }

    fn see_off(&mut self, mut final_report: FinalReport) -> FinalReport {
        let LaunchContext {
            signals, evidence, ..
        } = &mut self.context;
        let is_gone = self.below.child().is_none_or(|child| {
            child.see_off(&mut final_report.report, signals, &mut evidence.event_log)
        });
        if !is_gone && final_report.report.error.is_none() {
            print_error(
                "the command is gone, but a process that entered its namespace has not been reaped",
            );
        }
        final_report
    }

    /// A live boundary's own launcher clears up after it, and holds the lock until it has. Even a request that was
    /// never read holds the caller's pipes until then.
    fn outlast_holder(&self, folder: &StateFolder) {
        let holder = folder
            .lock_shared()
            .and_then(|turn| folder.holder(&turn))
            .ok()
            .flatten();
        if let Some(holder) = holder {
            holder.is_gone_within(self.policy.kill_wait);
        }
        // A PID 1 that is killed loses the lock first, but exits only after all of its namespace.
        let peer = peer_of(&self.channel)
            .ok()
            .and_then(|(_, pid)| pid)
            .filter(|pid| !pid.is_init());
        if let Some(launcher) = peer.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()) {
            Poll::default()
                .read(&launcher)
                .until(Instant::now() + self.policy.kill_wait)
                .wait();
        }
    }

    fn clear_up(&mut self) -> FinalReport {
        if let Below::Remote { folder, .. } = &self.below
            && self.channel.is_closed()
        {
            self.outlast_holder(folder);
        }
        if let Below::Remote {
            is_accepted: false, ..
        } = self.below
        {
            // Withdraws the request. A boundary that has not accepted it by now will not run it.
            let _ = shutdown(&self.channel, Shutdown::Both);
            if let Some(notice) = self.channel.receive() {
                self.hear(notice);
            }
        }
        let LaunchContext {
            signals,
            evidence,
            started,
            ..
        } = &mut self.context;
        if let Below::Remote {
            is_accepted: false,
            folder,
            ..
        } = &self.below
        {
            let message = format!(
                "the boundary at {:?} ended or did not answer, and the command was not run",
                folder.path
            );
            return evidence.failure(Cause::StartFailed, message);
        }
        evidence.event_log.record(LogEvent::StopRequested {
            cause: Cause::SupervisorLost,
        });
        let mut final_report = evidence.failure(
            Cause::SupervisorLost,
            "the boundary process was killed or stopped answering",
        );
        if let Some(child) = self.below.child() {
            child.clear_up(&mut final_report.report, signals, &mut evidence.event_log);
        }
        boundary_supervisor::evidence::add_usage_of_children(&mut final_report.report);
        final_report.report.wall_seconds = seconds(started.elapsed());
        final_report
    }
}

impl Below {
    fn child(&mut self) -> Option<&mut Child> {
        if let Self::Child(child) = self {
            Some(child)
        } else {
            None
        }
    }
}

/// The launcher's last steps, on every path.
fn conclude(mut final_report: FinalReport, mut evidence: Evidence) -> Report {
    evidence.record(&mut final_report);
    let report = *final_report.report;
    // An engine shows only the status, and 137 is too easily taken for its own KILL.
    if report.escalated && report.error.is_none() && getpid().is_init() {
        print_error(format_args!(
            "escalated to KILL: not every process ended within the grace (cause: {})",
            report.cause
        ));
    }
    if let Some(error) = &report.error {
        print_error(error);
    }
    evidence.event_log.record(LogEvent::LayerExited);
    report
}
