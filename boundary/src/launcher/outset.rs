//! What a launcher sets up before anything starts, so that a bad path or an early stop leaves nothing to undo.

use std::time::Instant;

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::journal::{Entry, Journal};
use boundary_supervisor::outlet::complain;
use boundary_supervisor::report::{Cause, Report};
use boundary_supervisor::sys::signals::Signals;

use super::conclude;
use super::sentry::Sentry;
use crate::error::{Error, Result};
use crate::spec::Spec;
use crate::terminal::guard::TtyGuard;

pub struct Outset {
    pub evidence: Evidence,
    pub signals: Signals,
    pub sentry: Sentry,
    pub tty_guard: Option<TtyGuard>,
    pub started: Instant,
    is_quiet: bool,
}

impl Outset {
    /// The inner error is a failure that has been reported like any other end.
    pub fn new(
        spec: &Spec,
        descriptors: &Descriptors,
        report: Report,
    ) -> Result<Result<Self, Report>> {
        let sinks = Vec::from_iter(spec.evidence.open_report(descriptors)?);
        let mut evidence = Evidence {
            sinks,
            journal: Journal::silent(),
            report,
        };
        let prepared = spec.evidence.open_journal(descriptors).and_then(|journal| {
            evidence.journal = journal;
            Ok((Signals::open()?, Sentry::post(&spec.triggers)?))
        });
        let tty_guard = spec
            .output
            .tty
            .then(|| TtyGuard::for_supervisor(descriptors))
            .flatten();
        Ok(match prepared {
            Ok((signals, sentry)) => Ok(Self {
                evidence,
                signals,
                sentry,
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
            .journal
            .started(format_args!("as pid {}", std::process::id()));
    }

    pub fn fail(self, error: Error) -> Report {
        conclude(
            self.evidence.failure(Cause::StartFailed, error),
            self.evidence,
        )
    }

    pub fn stop_before_start(mut self, cause: Cause) -> Report {
        match self.sentry.present_stop_file() {
            _ if self.is_quiet => {}
            Some(path) => complain(format_args!(
                "not running the command: the stop file {path:?} exists; remove it first"
            )),
            None => complain("not running the command: the caller has died"),
        }
        self.evidence.journal.record(Entry::StopRequested { cause });
        let mut report = self.evidence.report.clone();
        report.conclude(cause, None, false);
        conclude(report.into(), self.evidence)
    }

    /// In the boundary, which needs only these.
    pub fn hand_down(self) -> (Evidence, Signals) {
        (self.evidence, self.signals)
    }
}
