//! The outermost process, which stands in for the command in the caller's world: it takes the caller's signals,
//! watches the stop file, bounds the wait, and ends as the command did.

mod child;
mod outset;
pub mod remote;
mod sentry;
mod start;
pub mod stop_file;

use std::time::Instant;

use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::Downward;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::journal::{Entry, seconds};
use boundary_supervisor::message::{Notice, Order, Verdict};
use boundary_supervisor::outlet::complain;
use boundary_supervisor::policy::Policy;
use boundary_supervisor::poll::Poll;
use boundary_supervisor::report::{Cause, Report};
use boundary_supervisor::signal::Signal;
use boundary_supervisor::sys::descriptor::peer_of;
use boundary_supervisor::sys::signals::{Delivery, Origin};
use rustix::net::{Shutdown, shutdown};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use self::child::Child;
use self::outset::Outset;
pub use self::start::run;
use crate::live::folder::StateFolder;
use crate::spec::{Route, Routing, Spec};
use crate::terminal::Terminal;
use crate::terminal::job_control::JobControl;

struct Launcher {
    policy: Policy,
    routing: Routing,
    outset: Outset,
    job_control: JobControl,
    channel: Downward,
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
        outset: Outset,
        channel: Downward,
        below: Below,
        terminal: Option<Terminal>,
    ) -> Self {
        Self {
            policy: spec.policy,
            routing: spec.triggers.routing,
            outset,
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
            terminal.dismiss_sentinels();
        }
        let verdict = match reported {
            Some(verdict) => self.see_off(verdict),
            None => self.clear_up(),
        };
        // A tree that has outlived its boundary may have taken it again.
        if let Some(terminal) = &self.job_control.terminal {
            terminal.give_back(was_cut_short);
        }
        if let Some(tty) = &self.outset.tty_guard {
            tty.restore(verdict.report.cause, was_cut_short);
        }
        if self.outset.sentry.is_evicted() {
            complain(
                "the state folder's lock was removed, so the boundary has stopped and left no report there",
            );
        }
        conclude(verdict, self.outset.evidence)
    }

    /// Returns the boundary's verdict, or `None` if it was lost.
    fn attend(&mut self) -> Option<Verdict> {
        loop {
            if let Some(terminal) = &mut self.job_control.terminal {
                terminal.admit();
            }
            while let Some(delivery) = self.outset.signals.receive() {
                self.route(delivery);
            }
            if let Some(cause) = self.outset.sentry.alarm() {
                self.stop(cause, self.policy.signal);
            }
            // Reaping comes first, so that the last words of a boundary that is gone have all arrived.
            let is_gone = self
                .below
                .child()
                .is_some_and(|child| child.attend(&mut self.outset.evidence.journal));
            while let Some(notice) = self.channel.receive() {
                if let Some(verdict) = self.hear(notice) {
                    return Some(verdict);
                }
            }
            match self.backstop.tick(Instant::now()) {
                _ if is_gone || self.channel.is_closed() => return None,
                Some(Intervention::Abandon) => return None,
                Some(Intervention::KillTree(cause)) => {
                    self.channel.send(Order::Kill(cause));
                    let Evidence {
                        report, journal, ..
                    } = &mut self.outset.evidence;
                    report.escalated |= self
                        .below
                        .child()
                        .is_some_and(|child| child.kill_commands(journal));
                    self.backstop.intervened(Instant::now());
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
        self.outset.sentry.watch(&mut poll);
        if let Some(terminal) = &self.job_control.terminal {
            terminal.watch(&mut poll);
        }
        if let Below::Child(child) = &self.below {
            poll.until(child.wake_at());
        }
        if !self.channel.is_closed() {
            poll.read(&self.outset.signals)
                .until(self.backstop.wake_at())
                .wait();
        }
    }

    fn hear(&mut self, notice: Notice) -> Option<Verdict> {
        self.backstop.heard(&notice, Instant::now());
        match (notice, &mut self.below) {
            (
                Notice::Released(verdict),
                Below::Remote {
                    on_detach: on_detach @ Some(_),
                    ..
                },
            ) => {
                if let Some((on_detach, job)) = on_detach.take().zip(verdict.report.job) {
                    on_detach(job);
                }
                self.outset.evidence.sinks.clear();
                self.outset.sentry.renew();
            }
            (Notice::Finished(verdict) | Notice::Released(verdict), _) => return Some(verdict),
            (Notice::Accepted(report), Below::Remote { is_accepted, .. }) => {
                (self.outset.evidence.report, *is_accepted) = (*report, true);
            }
            (Notice::Stopping(_, Some(grace)), Below::Child(child)) => {
                child.stop_entrants(grace, &mut self.outset.evidence.journal);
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

    fn route(&mut self, delivery @ Delivery { signal, origin }: Delivery) {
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
            self.outset
                .evidence
                .journal
                .record(Entry::StopRequested { cause });
            self.backstop
                .ordered(Order::Stop(cause, signal), Instant::now());
            self.channel.send(Order::Stop(cause, signal));
            self.outset.sentry.stand_down();
        }
    }

    fn see_off(&mut self, mut verdict: Verdict) -> Verdict {
        let Outset {
            signals, evidence, ..
        } = &mut self.outset;
        let is_gone = self
            .below
            .child()
            .is_none_or(|child| child.see_off(&mut verdict.report, signals, &mut evidence.journal));
        if !is_gone && verdict.report.error.is_none() {
            complain(
                "the command is gone, but a process that entered its namespace has not been reaped",
            );
        }
        verdict
    }

    /// A live boundary's own launcher clears up after it, and holds the lock until it has. Even a request that was
    /// never read holds the caller's pipes until then.
    fn outlast_holder(&self, folder: &StateFolder) {
        let holder = folder
            .steady()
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

    fn clear_up(&mut self) -> Verdict {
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
        let Outset {
            signals,
            evidence,
            started,
            ..
        } = &mut self.outset;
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
        evidence.journal.record(Entry::StopRequested {
            cause: Cause::SupervisorLost,
        });
        let mut verdict = evidence.failure(
            Cause::SupervisorLost,
            "the boundary process was killed or stopped answering",
        );
        if let Some(child) = self.below.child() {
            child.clear_up(&mut verdict.report, signals, &mut evidence.journal);
        }
        verdict.report.account_for_children();
        verdict.report.wall_seconds = seconds(started.elapsed());
        verdict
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
fn conclude(mut verdict: Verdict, mut evidence: Evidence) -> Report {
    evidence.record(&mut verdict);
    let report = *verdict.report;
    // An engine shows only the status, and 137 is too easily taken for its own KILL.
    if report.escalated && report.error.is_none() && getpid().is_init() {
        complain(format_args!(
            "escalated to KILL: not every process ended within the grace (cause: {})",
            report.cause
        ));
    }
    if let Some(error) = &report.error {
        complain(error);
    }
    evidence.journal.record(Entry::LayerExited);
    report
}
