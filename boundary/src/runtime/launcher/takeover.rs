//! Ends a launcher from a second thread, when a stop is due and the main thread is stuck in set-up.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Containment, FAILED, Report};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::StepError;
use boundary_sys::process;
use boundary_sys::signal::spawn_thread;

use super::child::InheritedChildren;
use super::early_stop::{EarlyStop, StopConditions, Subject};
use super::publish::{blank_exec_report, log_start, publish};
use crate::error::Result;
use crate::runtime::containment::ContainmentChoice;
use crate::runtime::descriptor_path::descriptor_named_by;
use crate::runtime::evidence::{open_event_log, open_report};
use crate::spec::{EvidenceSpec, Spec};

/// The report or the event log may be on the file system that is stuck. A path that takes longer
/// than this to look up is left out, so that the other is still written.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);

/// Writing all of the evidence gets only this long.
const EVIDENCE_TIMEOUT: Duration = Duration::from_secs(3);

/// What the main thread has done that a takeover must know of.
#[derive(Default)]
pub(super) struct Progress {
    has_logged_start: AtomicBool,
    /// These are copies of the state folder's report and event log.
    state_folder: Mutex<Option<(ReportSink, OwnedFd)>>,
}

impl Progress {
    pub(super) fn note_logged_start(&self) {
        self.has_logged_start.store(true, Ordering::SeqCst);
    }

    /// Copies the state folder's event log, and its report, which is the last sink.
    pub(super) fn note_state_folder(&self, evidence: &Evidence) {
        if let Some(Ok(sink)) = evidence.sinks.last().map(ReportSink::try_clone)
            && let Some(log) = evidence.event_log.state_log()
            && let Ok(log) = log.as_fd().try_clone_to_owned()
            && let Ok(mut state_folder) = self.state_folder.lock()
        {
            *state_folder = Some((sink, log));
        }
    }
}

/// All that it takes to end a run, with nothing borrowed from the main thread.
pub(super) struct Takeover {
    report: Option<PathBuf>,
    events: Option<PathBuf>,
    /// These are copies of the descriptors that the two paths may stand for.
    descriptors: Descriptors,
    is_verbose: bool,
    is_quiet: bool,
    containment: Option<Containment>,
    inherited_children: InheritedChildren,
    kill_wait: Duration,
}

impl Takeover {
    pub(super) fn prepare(spec: &Spec, callers_descriptors: &Descriptors) -> Self {
        let evidence = &spec.evidence;
        let mut descriptors = Descriptors::default();
        for path in evidence.report.iter().chain(&evidence.events) {
            // The path may be a link to stdout or stderr, and finding that out could block.
            for number in descriptor_named_by(path).map_or(1..=2, |named| named..=named) {
                if descriptors.get(number).is_none()
                    && let Some(fd) = callers_descriptors.get(number)
                    && let Ok(copy) = fd.try_clone_to_owned()
                {
                    descriptors.insert(number, copy);
                }
            }
        }
        Self {
            report: evidence.report.clone(),
            events: evidence.events.clone(),
            descriptors,
            is_verbose: evidence.verbose,
            is_quiet: evidence.quiet,
            containment: spec.containment,
            inherited_children: InheritedChildren::list(),
            kill_wait: spec.policy.kill_wait,
        }
    }

    /// Ends the programs that set-up has started, gives `write_evidence` a bounded time, and exits.
    pub(super) fn end_process(
        self,
        stop: EarlyStop,
        write_evidence: impl FnOnce(&Self) -> Box<Report> + Send + 'static,
    ) -> ! {
        if !self.is_quiet && stop.cause != Cause::Signal {
            print_error(format_args!(
                "stopped during set-up, before anything ran (cause: {})",
                stop.cause
            ));
        }
        let takeover = Arc::new(self);
        let (sender, receiver) = mpsc::channel();
        let writers_copy = Arc::clone(&takeover);
        let _ = spawn_thread(move || sender.send(write_evidence(&writers_copy)).is_ok());
        let written = receiver.recv_timeout(EVIDENCE_TIMEOUT);
        // The main thread may have started another program when it saw the last one die.
        takeover.inherited_children.kill_others(takeover.kill_wait);
        // A slow writer may have finished meanwhile, and its report then names our status.
        let Ok(report) = written.or_else(|_| receiver.try_recv()) else {
            print_error("stopped during set-up, and could not write the evidence of that in time");
            process::exit(FAILED)
        };
        stop.exit(&report)
    }

    /// Writes the report and the events of a stop, and returns the report.
    pub(super) fn report(
        &self,
        stop: EarlyStop,
        conditions: &StopConditions,
        progress: &Progress,
    ) -> Box<Report> {
        let survivors = self.inherited_children.kill_others(self.kill_wait);
        let mut evidence = self.open_evidence(conditions.subject);
        if let Ok(mut state_folder) = progress.state_folder.lock()
            && let Some((sink, log)) = state_folder.take()
        {
            evidence.sinks.push(sink);
            evidence
                .event_log
                .set_state_log(NonBlockingWriter::new(log));
        }
        if !progress.has_logged_start.load(Ordering::SeqCst) {
            log_start(&mut evidence.event_log);
        }
        let cause = stop.cause;
        evidence.event_log.record(LogEvent::StopRequested { cause });
        let mut report = stop.conclude(conditions, evidence.report.clone());
        report.merge(&survivors);
        publish(report.into(), evidence)
    }

    fn open_evidence(&self, subject: Subject) -> Evidence {
        let mut evidence = Evidence {
            event_log: EventLog::silent(),
            report: match subject {
                Subject::Exec => blank_exec_report(),
                _ => ContainmentChoice::new(self.containment, None).blank_report(),
            },
            sinks: Vec::new(),
            outbox: None,
        };
        if let Some(path) = &self.report {
            match check_answers(Some(path)).and_then(|()| open_report(path, &self.descriptors)) {
                Ok(sink) => evidence.sinks.push(sink),
                Err(error) => evidence.report.fail(FAILED, error),
            }
        }
        let paths = EvidenceSpec {
            events: self.events.clone(),
            verbose: self.is_verbose,
            ..EvidenceSpec::default()
        };
        let answered = check_answers(self.events.as_deref());
        match answered.and_then(|()| open_event_log(&paths, &self.descriptors)) {
            Ok(event_log) => evidence.event_log = event_log,
            Err(error) => evidence.report.fail(FAILED, error),
        }
        evidence
    }
}

/// Fails if the path's file system does not answer in time. The thread that asked is left behind.
fn check_answers(path: Option<&Path>) -> Result<()> {
    let Some(path) = path else {
        return Ok(());
    };
    let (sender, receiver) = mpsc::channel();
    let asked = path.to_owned();
    let _ = spawn_thread(move || sender.send(asked.exists()));
    if receiver.recv_timeout(LOOKUP_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
        let step = format!("write to {path:?}");
        return Err(StepError::because(step, "its file system does not answer").into());
    }
    Ok(())
}
