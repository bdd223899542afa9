//! Checks an `exec` request and turns it into the task of a supervisor.

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use boundary_report::event::Layer;
use boundary_report::{FAILED, Report, seconds};
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::descriptors::{self, Descriptors};
use boundary_supervisor::driver::{JobPlan, SupervisorTask};
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report_sink::{Outbox, ReportSink};
use boundary_supervisor::workload::{Builtin, StartFailure, Workload};
use boundary_supervisor::writer::NonBlockingWriter;
use boundary_sys::error::Step;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Result, refuse};
use crate::runtime::init::context::InitContext;
use crate::runtime::limits::CommandLimits;
use crate::spec::overrides::Overrides;
use crate::state::jobs::JobFiles;
use crate::state::protocol::{Exec, ExecExtras, Payload};
use crate::transfer;

/// No more commands than this run at once, even if there are descriptors for more.
const COMMAND_LIMIT: u64 = 4096;
/// A command needs up to five, and leaves room for one waiting and one silent client.
const DESCRIPTORS_PER_COMMAND: u64 = 7;
/// The boundary keeps this many descriptors for its own use.
const RESERVED_DESCRIPTORS: u64 = 32;

/// Gives each request its id, and applies the boundary's own options to it.
pub(super) struct Admission {
    defaults: Rc<WorkloadDefaults>,
    exec_timeout: Option<Duration>,
    capacity: usize,
    last_id: u64,
}

impl Admission {
    /// Also raises this process's limit on open files as far as it may.
    pub(super) fn new(overrides: Overrides, exec_timeout: Option<Duration>, last_id: u64) -> Self {
        let original = getrlimit(Resource::Nofile);
        let raised = Rlimit {
            current: original.maximum,
            ..original
        };
        let _ = setrlimit(Resource::Nofile, raised);
        let available = open_file_limit().saturating_sub(RESERVED_DESCRIPTORS);
        Self {
            defaults: Rc::new(WorkloadDefaults {
                overrides,
                open_files: original.current,
            }),
            exec_timeout,
            capacity: (available / DESCRIPTORS_PER_COMMAND).clamp(1, COMMAND_LIMIT) as usize,
            last_id,
        }
    }

    /// Returns how many commands may run at once.
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sorts out the descriptors that came with a request. In order, they are the payload, the
    /// report and the event log if the request has them, the command's own, and any outbox.
    pub(super) fn admit(
        &mut self,
        mut exec: Exec,
        received: Vec<OwnedFd>,
        report: &Report,
        jobs: &JobFiles,
    ) -> Result<AdmittedExec> {
        check_descriptor_numbers(&exec)?;
        if !exec.has_own_timeout {
            exec.policy.timeout = self.exec_timeout;
        }
        self.last_id = self.last_id.wrapping_add(1);

        let mut received = received.into_iter();
        let payload = take_descriptor(&mut received)?;
        let mut sinks = Vec::new();
        if let Some(description) = exec.report.take() {
            let fd = take_descriptor(&mut received)?;
            sinks.push(ReportSink::from_description(description, fd));
        }
        let mut log = None;
        if exec.has_events {
            log = Some(NonBlockingWriter::new(take_descriptor(&mut received)?));
        }
        let mut descriptors = Descriptors::default();
        for &number in &exec.numbers {
            descriptors.insert(number, take_descriptor(&mut received)?);
        }
        let outbox = received.next().map(Outbox::from);

        let mut job = None;
        if exec.is_detached || exec.policy.leftovers == Leftovers::Keep {
            job = Some(JobPlan {
                id: self.last_id,
                log_folder: jobs.0.try_clone().step("open the folder of the jobs")?,
                is_detached: exec.is_detached,
            });
        }
        let mut report = Box::new(report.clone());
        report.wall_seconds = seconds(exec.set_up_time);
        report.command_id = Some(self.last_id);
        Ok(AdmittedExec {
            id: self.last_id,
            exec,
            evidence: Evidence {
                event_log: EventLog::new(log, false).of(Layer::Boundary),
                report,
                sinks,
                outbox,
            },
            payload,
            descriptors,
            job,
            defaults: Rc::clone(&self.defaults),
        })
    }
}

fn open_file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

fn check_descriptor_numbers(exec: &Exec) -> Result<()> {
    let limit = open_file_limit();
    for number in &exec.numbers {
        if u64::from(number.unsigned_abs()) >= limit {
            refuse!(
                "descriptor {number} is open, and beyond the boundary's limit of {limit} \
                 (ulimit -n); close it"
            );
        }
    }
    Ok(())
}

fn take_descriptor(received: &mut impl Iterator<Item = OwnedFd>) -> Result<OwnedFd> {
    let Some(fd) = received.next() else {
        refuse!("the request lacks a descriptor");
    };
    Ok(fd)
}

/// A request that is ready for its supervisor to be forked.
pub(super) struct AdmittedExec {
    pub(super) id: u64,
    pub(super) exec: Exec,
    pub(super) evidence: Evidence,
    payload: OwnedFd,
    pub(super) descriptors: Descriptors,
    job: Option<JobPlan>,
    defaults: Rc<WorkloadDefaults>,
}

/// What a freshly forked supervisor takes with it out of the boundary's loop.
pub(crate) struct NewSupervisor {
    admitted: AdmittedExec,
    boundary: UpChannel,
    client: UpChannel,
}

impl NewSupervisor {
    pub(super) fn new(admitted: AdmittedExec, boundary: UpChannel, client: UpChannel) -> Self {
        Self {
            admitted,
            boundary,
            client,
        }
    }

    /// Supervises the command. The payload is read only here, where a slow one delays nobody else.
    pub(crate) fn run(self, mut context: InitContext) -> ! {
        let mut admitted = self.admitted;
        // The boundary's terminal and stderr are not this command's.
        let _ = rustix::process::setsid();
        descriptors::replace_stderr(admitted.descriptors.get(2));
        admitted.evidence.event_log.timeline = admitted.exec.timeline;
        let has_terminal = admitted.exec.output.tty || admitted.descriptors.has_terminal();
        let (workload, extras) = match admitted
            .defaults
            .load_workload(admitted.payload, has_terminal)
        {
            Ok((workload, extras)) => (Ok(workload), extras),
            Err(error) => (Err(error), ExecExtras::default()),
        };
        let report = &mut admitted.evidence.report;
        context.confinement.command_limits =
            CommandLimits::new(extras.memory, extras.cpu_time, report);
        let task = SupervisorTask {
            workload: workload.map_err(|error| StartFailure {
                status: FAILED,
                message: error.to_string(),
            }),
            builtin: extras
                .is_transfer
                .then_some(transfer::run_in_sandbox as Builtin),
            descriptors: admitted.descriptors,
            policy: admitted.exec.policy,
            output: admitted.exec.output,
            job: admitted.job,
            evidence: admitted.evidence,
        };
        context.become_supervisor(task, self.boundary, Some(self.client))
    }
}

/// What a live boundary's own options mean for each of its commands.
struct WorkloadDefaults {
    overrides: Overrides,
    /// The boundary had this limit on open files before it raised its own.
    open_files: Option<u64>,
}

impl WorkloadDefaults {
    fn load_workload(
        &self,
        payload: OwnedFd,
        has_terminal: bool,
    ) -> Result<(Workload, ExecExtras)> {
        let Payload {
            mut workload,
            overrides,
            extras,
        } = Payload::load(payload)?;
        workload.open_files = self.open_files;
        self.overrides
            .apply(Some(&overrides), &mut workload, has_terminal)?;
        // Without an absolute path, the command would start from the boundary's own directory.
        let cwd = workload.cwd.as_ref();
        if !cwd.is_some_and(|cwd| cwd.to_bytes().starts_with(b"/")) {
            refuse!(
                "the working directory has been deleted or has no path; change to another, or \
                 give an absolute --cwd"
            );
        }
        Ok((workload, extras))
    }
}
