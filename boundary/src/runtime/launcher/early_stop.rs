//! Decides whether a run is to stop before its command has started, and how it then ends.

use std::os::fd::OwnedFd;
use std::time::Instant;

use boundary_report::{Cause, Exit, Report};
use boundary_sys::poll;
use boundary_sys::process::exit_like;
use boundary_sys::signal::{self, Signal, SignalSet};
use rustix::event::PollFlags;

use crate::runtime::caller::Caller;
use crate::spec::{Route, Spec};

/// These would end a command that had just started, so they end a set-up too.
const FATAL_SIGNALS: SignalSet = SignalSet::TERMINATING;

/// Returns whether one of those signals has arrived since the launcher last read its signals.
pub(super) fn is_fatal_signal_pending() -> bool {
    let pending = signal::pending();
    Signal::all().any(|signal| FATAL_SIGNALS.contains(signal) && pending.contains(signal))
}

/// What is being set up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Run,
    Hold,
    /// Its success would tell the caller that the boundary is live, so a stop is no success.
    DetachedHold,
    Exec,
}

/// A stop that came before the command started.
#[derive(Clone, Copy)]
pub(super) struct EarlyStop {
    pub(super) cause: Cause,
    /// The launcher dies of this signal, as the command would have.
    signal: Option<Signal>,
}

impl EarlyStop {
    pub(super) fn new(cause: Cause) -> Self {
        let signal = (cause == Cause::Signal).then_some(Signal::TERM);
        Self { cause, signal }
    }

    /// Completes the report of a run that this stop has ended.
    pub(super) fn conclude(
        self,
        conditions: &StopConditions,
        mut report: Box<Report>,
    ) -> Box<Report> {
        let cause = self.cause;
        report.wall_seconds = boundary_report::seconds(conditions.started.elapsed());
        if conditions.subject == Subject::Hold {
            report.conclude_without_command(cause);
        } else {
            let ending = self.signal.map(Exit::Signal);
            report.conclude(cause, ending, conditions.preserve_status);
            // No main process has run, so none has died of the signal.
            report.signal = None;
        }
        report
    }

    /// Ends this process once the report is written. A shell leaves its loop only if its child has
    /// really died of INT, so an exit with the same status would not do.
    pub(super) fn exit(self, report: &Report) -> ! {
        match self.signal.map(Exit::Signal) {
            Some(death) if death.status() == report.exit_status => exit_like(death),
            _ => exit_like(Exit::Code(report.exit_status)),
        }
    }
}

/// The reasons to stop that can be checked without touching a file system.
pub(super) struct StopConditions {
    pub(super) subject: Subject,
    started: Instant,
    deadline: Option<Instant>,
    preserve_status: bool,
    signals: Vec<(Signal, EarlyStop)>,
    /// The foreground process of `--detach` holds the other end of this pipe while it waits for us.
    foreground: Option<OwnedFd>,
}

impl StopConditions {
    pub(super) fn new(subject: Subject, spec: &Spec, caller: &Caller) -> Self {
        let mut signals = Vec::new();
        for signal in Signal::all() {
            let is_fatal = FATAL_SIGNALS.contains(signal)
                && !caller.signals.ignored.contains(signal)
                && !caller.signals.blocked.contains(signal);
            let stop = match spec.triggers.routing.route(signal) {
                Route::Stop(_) => EarlyStop::new(Cause::Signal),
                Route::Forward(..) if is_fatal => EarlyStop {
                    cause: Cause::Signal,
                    signal: Some(signal),
                },
                _ => continue,
            };
            signals.push((signal, stop));
        }
        Self {
            subject,
            started: caller.started,
            deadline: spec.policy.timeout.map(|timeout| caller.started + timeout),
            preserve_status: spec.policy.preserve_status,
            signals,
            foreground: spec.ready.as_ref().and_then(|pipe| pipe.try_clone().ok()),
        }
    }

    /// Returns the stop that a signal stands for, if it stands for one.
    pub(super) fn stop_for(&self, signal: Signal) -> Option<EarlyStop> {
        let (_, stop) = self.signals.iter().find(|(known, _)| *known == signal)?;
        Some(*stop)
    }

    /// Returns the stop that is due, if any. Signals stay pending, so that the launcher's main loop
    /// still gets them if the command starts after all.
    pub(super) fn check(&self) -> Option<EarlyStop> {
        let pending = signal::pending();
        for &(signal, stop) in &self.signals {
            if pending.contains(signal) {
                return Some(stop);
            }
        }
        if self.deadline.is_some_and(|due| due <= Instant::now()) {
            return Some(EarlyStop::new(Cause::Timeout));
        }
        // With no flags, only the loss of its reader makes the pipe ready.
        if let Some(pipe) = &self.foreground
            && poll::is_ready(pipe, PollFlags::empty())
        {
            return Some(EarlyStop::new(Cause::ParentDied));
        }
        None
    }
}
