//! What a launcher sets up before anything starts, so that a bad path or an early stop leaves nothing to undo.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Report};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::writer::print_error;
use boundary_sys::signals::SignalFd;

use super::conclude;
use super::stop_triggers::StopTriggers;
use crate::error::{Error, Result};
use crate::runtime::terminal::guard::TerminalModesGuard;
use crate::spec::Spec;

pub struct LaunchContext {
    pub evidence: Evidence,
    pub signals: SignalFd,
    pub stop_triggers: StopTriggers,
    pub tty_guard: Option<TerminalModesGuard>,
    pub started: Instant,
    is_quiet: bool,
}

impl LaunchContext {
    /// The inner error is a failure that has been reported like any other end.
    pub fn new(
        spec: &Spec,
        descriptors: &Descriptors,
        report: Report,
    ) -> Result<Result<Self, Report>> {
        let sinks = Vec::from_iter(spec.evidence.open_report(descriptors)?);
        let mut evidence = Evidence {
            sinks,
            event_log: EventLog::silent(),
            report,
        };
        let prepared = spec
            .evidence
            .open_event_log(descriptors)
            .and_then(|event_log| {
                evidence.event_log = event_log;
                Ok((SignalFd::open()?, StopTriggers::post(&spec.triggers)?))
            });
        let tty_guard = spec
            .output
            .tty
            .then(|| TerminalModesGuard::for_supervisor(descriptors))
            .flatten();
        Ok(match prepared {
            Ok((signals, stop_triggers)) => Ok(Self {
                evidence,
                signals,
                stop_triggers,
                tty_guard,
                started: Instant::now(),
                is_quiet: spec.evidence.quiet,
            }),
            Err(error) => Err(conclude(
                evidence.failure(Cause::StartFailed, error),
                evidence,
            )),
        })
    }

    /// Opens the record of the run.
    pub fn begin(&mut self) {
        self.evidence
            .event_log
            .started(format_args!("as pid {}", std::process::id()));
    }

    pub fn fail(self, error: Error) -> Report {
        conclude(
            self.evidence.failure(Cause::StartFailed, error),
            self.evidence,
        )
    }

    pub fn stop_before_start(mut self, cause: Cause) -> Report {
        match self.stop_triggers.present_stop_file() {
            _ if self.is_quiet => {}
            Some(path) => print_error(format_args!(
                "not running the command: the stop file {path:?} exists; remove it first"
            )),
            None => print_error("not running the command: the caller has died"),
        }
        self.evidence
            .event_log
            .record(LogEvent::StopRequested { cause });
        let mut report = self.evidence.report.clone();
        report.conclude(cause, None, false);
        conclude(report.into(), self.evidence)
    }

    /// In the boundary, which needs only these.
    pub fn hand_down(self) -> (Evidence, SignalFd) {
        (self.evidence, self.signals)
    }
}
