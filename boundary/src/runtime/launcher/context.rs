//! Holds what every launcher needs, and writes the report on every path out of it.
//!
//! All of it is set up before anything starts, so a bad path or an early stop leaves nothing to
//! undo.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Report};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::FinalReport;
use boundary_supervisor::report_sink::Outbox;
use boundary_supervisor::workload::RootTerminals;
use boundary_supervisor::writer::print_error;
use boundary_sys::signal::SignalFd;
use rustix::process::Pid;

use super::early_stop::EarlyStop;
use super::publish::{log_start, publish};
use super::set_up_watch::SetUpWatch;
use super::stop_triggers::StopTriggers;
use crate::error::{Error, Result};
use crate::runtime::caller::Caller;
use crate::runtime::evidence::{EventLogFile, open_event_log, open_report};
use crate::runtime::explain::Explainer;
use crate::runtime::helper_process::HelperProcess;
use crate::runtime::image::InheritedFiles;
use crate::runtime::network::GatewayProcess;
use crate::runtime::terminal::guard::TerminalModesGuard;
use crate::runtime::user_namespace::override_own_permissions;
use crate::spec::Spec;

pub(super) struct LaunchContext {
    pub(super) evidence: Evidence,
    pub(super) signals: SignalFd,
    pub(super) stop_triggers: StopTriggers,
    /// Restores the modes of the caller's terminal at the end.
    pub(super) terminal_modes: Option<TerminalModesGuard>,
    pub(super) started: Instant,
    /// A drop-in has none, and passes every signal on to its command as its original does.
    pub(super) watch: Option<SetUpWatch>,
    /// A supervisor that is lost may have left these with the user of `--user`.
    pub(super) root_terminals: RootTerminals,
    /// This is empty unless the command may be root in an image.
    pub(super) inherited_files: InheritedFiles,
    pub(super) gateway: Option<GatewayProcess>,
    /// This is set if the sandbox needs its helper.
    pub(super) sandbox_helper: Option<HelperProcess>,
    event_log_file: Option<EventLogFile>,
    explainer: Explainer,
    has_logged_stop: bool,
    is_quiet: bool,
}

/// The outcome of [`LaunchContext::set_up`].
pub(super) enum SetUp {
    Ready(Box<LaunchContext>),
    /// The set-up failed, and this report of it has been written.
    Failed(Box<Report>),
}

impl LaunchContext {
    /// Opens the report first, so that any later failure can be written to it. An error means that
    /// the report itself cannot be opened.
    pub(super) fn set_up(
        spec: &Spec,
        caller: &Caller,
        watch: Option<SetUpWatch>,
        report: Box<Report>,
    ) -> Result<SetUp> {
        let guard = watch.as_ref().map(SetUpWatch::lock_evidence);
        let descriptors = &caller.descriptors;
        let mut evidence = Evidence {
            sinks: Vec::new(),
            outbox: None,
            event_log: EventLog::silent(),
            report,
        };
        if let Some(path) = &spec.evidence.report {
            evidence.sinks.push(open_report(path, descriptors)?);
        }
        if spec.evidence.report.is_some() || spec.live.is_some() {
            evidence.outbox = Outbox::new();
        }
        let opened = open_log_and_watches(spec, descriptors, &mut evidence);
        drop(guard);
        let terminal_modes = if spec.output.tty {
            TerminalModesGuard::for_supervisor(descriptors)
        } else {
            None
        };
        let (signals, stop_triggers) = match opened {
            Ok(watches) => watches,
            Err(error) => {
                drop(watch);
                let failure = evidence.failure(Cause::StartFailed, error);
                return Ok(SetUp::Failed(publish(failure, evidence)));
            }
        };
        Ok(SetUp::Ready(Box::new(Self {
            event_log_file: EventLogFile::of(&spec.evidence, &evidence.event_log),
            evidence,
            signals,
            stop_triggers,
            terminal_modes,
            root_terminals: RootTerminals::find(descriptors),
            started: caller.started,
            watch,
            inherited_files: InheritedFiles::default(),
            gateway: None,
            sandbox_helper: None,
            explainer: Explainer::new(spec),
            has_logged_stop: false,
            is_quiet: spec.evidence.quiet,
        })))
    }

    /// Returns the helpers that work for the boundary from outside.
    pub(super) fn helper_pids(&self) -> Vec<Pid> {
        let mut pids = Vec::from_iter(self.gateway.as_ref().map(GatewayProcess::pid));
        pids.extend(self.sandbox_helper.as_ref().map(HelperProcess::pid));
        pids
    }

    /// Writes the first event of the run.
    pub(super) fn log_start(&mut self) {
        let _guard = self.watch.as_ref().map(SetUpWatch::lock_evidence);
        if let Some(watch) = &self.watch {
            watch.note_logged_start();
        }
        log_start(&mut self.evidence.event_log);
    }

    /// Returns the stop that must keep the command from starting, if one is due.
    pub(super) fn check_for_early_stop(&self) -> Option<EarlyStop> {
        let watch = self.watch.as_ref()?;
        if let Some(stop) = watch.conditions().check() {
            return Some(stop);
        }
        self.stop_triggers.check().map(EarlyStop::new)
    }

    /// Ends the part of set-up that can block this thread, and returns the stop that came meanwhile.
    pub(super) fn end_blocking_set_up(&mut self) -> Option<EarlyStop> {
        let stop = self.check_for_early_stop();
        self.watch.as_mut()?.end_thread();
        stop
    }

    /// Logs the request to stop. Only the first one counts.
    pub(super) fn log_stop_request(&mut self, cause: Cause) {
        if self.has_logged_stop {
            return;
        }
        self.has_logged_stop = true;
        let event_log = &mut self.evidence.event_log;
        event_log.record(LogEvent::StopRequested { cause });
    }

    /// Reports a stop that came during set-up, and ends this process with that stop's status.
    pub(super) fn exit_after(mut self, stop: EarlyStop) -> ! {
        self.log_stop_request(stop.cause);
        let mut report = self.evidence.report.clone();
        if let Some(watch) = &self.watch {
            report = stop.conclude(watch.conditions(), report);
        }
        stop.exit(&self.finish(report.into()))
    }

    /// Ends a run with this report.
    pub(super) fn finish(mut self, mut final_report: FinalReport) -> Box<Report> {
        if let Some(gateway) = self.gateway.take() {
            gateway.link.finish(&mut final_report.report);
        }
        if let Some(helper) = self.sandbox_helper.take() {
            helper.stop();
        }
        if final_report.report.cause == Cause::SupervisorLost {
            self.root_terminals.take_back();
        }
        drop(self.watch);
        if final_report.report.image.is_some() {
            self.inherited_files.reclaim();
            // Another user of the image may own a folder on the way to a report, until later.
            let mut paths = self.evidence.sinks.iter().filter_map(|sink| sink.path());
            if paths.any(|path| rustix::fs::stat(path).err() == Some(rustix::io::Errno::ACCESS)) {
                let _ = override_own_permissions();
            }
        }
        if let Some(file) = &self.event_log_file
            && !self.is_quiet
        {
            file.warn_if_replaced();
        }
        let report = publish(final_report, self.evidence);
        self.explainer.print(&report);
        report
    }

    /// Ends a run whose command could not be started.
    pub(super) fn fail(self, error: Error) -> Box<Report> {
        let failure = self.evidence.failure(Cause::StartFailed, error);
        self.finish(failure)
    }

    /// Ends a run that was asked to stop before its command started.
    pub(super) fn stop_before_start(mut self, cause: Cause) -> Box<Report> {
        self.watch = None;
        if !self.is_quiet {
            match self.stop_triggers.existing_stop_file() {
                Some(path) => print_error(format_args!(
                    "not running the command: the stop file {path:?} exists; remove it first"
                )),
                None => print_error("not running the command: the caller has died"),
            }
        }
        self.log_stop_request(cause);
        let mut report = self.evidence.report.clone();
        report.conclude(cause, None, false);
        self.finish(report.into())
    }

    /// Returns the parts that the boundary process keeps after the fork, and closes the others.
    pub(super) fn into_boundary_parts(self) -> (Evidence, SignalFd) {
        (self.evidence, self.signals)
    }
}

fn open_log_and_watches(
    spec: &Spec,
    descriptors: &Descriptors,
    evidence: &mut Evidence,
) -> Result<(SignalFd, StopTriggers)> {
    evidence.event_log = open_event_log(&spec.evidence, descriptors)?;
    Ok((SignalFd::open()?, StopTriggers::new(&spec.triggers)?))
}
