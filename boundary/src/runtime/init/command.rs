//! A command that came by `exec`: from its request to its assignment, and its ties to those who wait for it.

use std::os::fd::OwnedFd;

use boundary_report::event::Layer;
use boundary_report::{FAILED, Report};
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::descriptors::{self, Descriptors};
use boundary_supervisor::driver::{JobPlan, SupervisorTask};
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice};
use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::workload::{StartFailure, Workload};
use boundary_supervisor::writer::NonBlockingWriter;
use boundary_sys::error::Step;
use boundary_sys::poll::{Poll, Ready};

use super::supervisor_handle::{SupervisorHandle, next_orders};
use crate::error::{Error, Result, refuse};
use crate::spec::overrides::Overrides;
use crate::state::jobs::JobFiles;
use crate::state::protocol::{Exec, Payload};

/// What a live boundary's own options mean for each of its commands.
pub struct Template {
    pub overrides: Overrides,
    /// The limit on open files that the boundary had before it raised its own.
    pub open_files: Option<u64>,
}

/// A request whose descriptors have been sorted out.
pub struct Admitted {
    pub exec: Exec,
    pub evidence: Evidence,
    payload: OwnedFd,
    descriptors: Descriptors,
    job: Option<JobPlan>,
}

impl Admitted {
    pub fn new(
        id: u64,
        mut exec: Exec,
        received: Vec<OwnedFd>,
        report: Report,
        jobs: &JobFiles,
    ) -> Result<Self> {
        let mut received = received.into_iter();
        let mut next = || {
            received
                .next()
                .ok_or_else(|| Error::Refused("the request lacks a descriptor".into()))
        };
        let payload = next()?;
        let sinks = exec
            .report
            .take()
            .map(|describe| next().map(|fd| ReportSink::from_description(describe, fd)))
            .transpose()?;
        let events = exec
            .has_events
            .then(&mut next)
            .transpose()?
            .map(NonBlockingWriter::new);
        let mut descriptors = Descriptors::default();
        for &number in &exec.numbers {
            descriptors.insert(number, next()?);
        }
        let job = (exec.is_detached || exec.policy.leftovers == Leftovers::Keep)
            .then(|| jobs.0.try_clone());
        let job = job.transpose().step("open the folder of the jobs")?;
        let job = job.map(|log_folder| JobPlan {
            id,
            log_folder,
            is_detached: exec.is_detached,
        });
        let event_log = EventLog::new(Vec::from_iter(events), false).of(Layer::Boundary);
        let evidence = Evidence {
            event_log,
            report,
            sinks: Vec::from_iter(sinks),
        };
        Ok(Self {
            exec,
            evidence,
            payload,
            descriptors,
            job,
        })
    }

    /// In the new supervisor, where a slow or bad payload holds up nobody else.
    pub fn into_task(self, template: &Template) -> SupervisorTask {
        let Self {
            exec,
            mut evidence,
            payload,
            descriptors,
            job,
        } = self;
        // The boundary's terminal is not this command's.
        let _ = rustix::process::setsid();
        descriptors::replace_stderr(descriptors.get(2));
        evidence.event_log.timeline = exec.timeline;
        let workload = template.complete(payload).map_err(|error| StartFailure {
            status: FAILED,
            message: error.to_string(),
        });
        SupervisorTask {
            workload,
            descriptors,
            policy: exec.policy,
            output: exec.output,
            job,
            evidence,
        }
    }
}

impl Template {
    fn complete(&self, payload: OwnedFd) -> Result<Workload> {
        let Payload {
            mut workload,
            overrides,
        } = Payload::load(payload)?;
        workload.open_files = self.open_files;
        self.overrides.apply(&mut workload)?;
        overrides.apply(&mut workload)?;
        // Anything else would start from the boundary's own directory.
        if !workload
            .cwd
            .as_ref()
            .is_some_and(|cwd| cwd.to_bytes().starts_with(b"/"))
        {
            refuse!(
                "the working directory has been deleted or has no path; change to another, or give an absolute --cwd"
            );
        }
        Ok(workload)
    }
}

pub struct Command {
    pub id: u64,
    pub title: String,
    pub supervisor_handle: SupervisorHandle,
    pub client: UpChannel,
    pub is_detached: bool,
    /// Whether it has let its client go.
    pub is_job: bool,
}

impl Command {
    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.client.watch(poll);
        self.supervisor_handle.watch(poll);
    }

    pub fn take_orders(&mut self, ready: &Ready) {
        if ready.has(&self.client) {
            match self.is_job {
                // A job's client is free to go, and stays only to watch a stop file.
                true => next_orders(&mut self.client)
                    .for_each(|order| self.supervisor_handle.order(order)),
                false => self.supervisor_handle.take_orders(&mut self.client),
            }
        }
    }

    /// Returns its report once it is gone, which its client has then been told.
    pub fn advance(&mut self, ready: &Ready, orphans: impl Fn() -> Tree) -> Option<Box<Report>> {
        let mut notices = Vec::new();
        let final_report = self.supervisor_handle.advance(
            ready.has(&self.supervisor_handle),
            |notice| notices.push(notice),
            orphans,
        );
        self.is_job |= notices
            .iter()
            .any(|notice| matches!(notice, Notice::Released(_)));
        if self.is_job && !self.is_detached {
            self.supervisor_handle.evidence.close();
        }
        for notice in notices {
            self.client.send(notice);
        }
        let mut final_report: FinalReport = final_report?;
        // A client that is still there can take its time over a report that the supervisor could not write.
        if self.client.is_closed() || self.is_job {
            self.supervisor_handle.evidence.record(&mut final_report);
        }
        self.supervisor_handle.evidence.close();
        let report = final_report.report.clone();
        self.client.send(Notice::Finished(final_report));
        Some(report)
    }
}
