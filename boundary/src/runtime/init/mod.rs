//! The boundary process, which is PID 1 of the namespace or a subreaper in its place.
//!
//! It forks the supervisors, carries messages between each one and its caller, and ends a command's
//! tree if either of them is lost. One loop, in [`main_loop`], serves every kind of boundary:
//!
//! | Kind | Main command | Commands by `exec` | Ends when |
//! |---|---|---|---|
//! | `run` | yes | no | the command's supervisor has reported |
//! | `hold` | no | no | it is stopped |
//! | live (either, with a state folder) | optional | yes | it is stopped, or its main command ends |

mod context;
mod live;
mod main_loop;
mod stop;
mod supervisor_handle;
mod survivors;

use std::ffi::CString;

use boundary_report::Cause;
use boundary_report::event::Layer;
use boundary_supervisor::driver::SupervisorTask;
use boundary_supervisor::evidence::Evidence;
use boundary_sys::namespace::OwnNamespace;
use boundary_sys::process::leave_working_directory;

pub(super) use self::context::InitContext;
use self::live::Server;
pub(super) use self::live::Service;
use self::main_loop::BoundaryProcess;
use self::supervisor_handle::{Fork, SupervisorHandle, fork_supervisor};

/// Runs the boundary process to its end. `service` makes the boundary live.
///
/// A task without arguments gives the boundary only its policy and its evidence.
pub(super) fn run(
    mut task: SupervisorTask,
    service: Option<Box<Service>>,
    mut context: InitContext,
) -> ! {
    let _ = rustix::thread::set_name(c"boundary-init");
    let started = task.evidence.started();
    log_start(&mut task.evidence);
    let mut evidence = Evidence {
        event_log: task.evidence.event_log.clone(),
        report: task.evidence.report.clone(),
        sinks: Vec::new(),
        outbox: None,
    };
    // The commands that come by `exec` start from this report, and have had no part in our set-up.
    evidence.report.wall_seconds = 0.0;
    let has_main = !arguments(&task).is_empty();

    let mut main_supervisor = None;
    if has_main {
        if service.is_none() {
            context.namespace = OwnNamespace::claim().map(OwnNamespace::delegate);
        }
        match fork_supervisor() {
            Ok(Fork::InBoundary(pid, channel)) => main_supervisor = Some((pid, channel)),
            Ok(Fork::InSupervisor(boundary)) => {
                // The report of a live boundary covers all its commands, so the boundary writes it.
                if service.is_some() {
                    task.evidence.sinks.clear();
                }
                drop((service, evidence));
                context.become_supervisor(task, boundary, None)
            }
            Err(error) => {
                let failure = task.evidence.failure(Cause::StartFailed, error);
                context.exit(failure, &mut task.evidence, |_| {})
            }
        }
    }

    leave_working_directory();
    // The server raises our limit on open files, so it must come after the main command's fork.
    let server =
        service.map(|service| Server::new(*service, arguments(&task), &evidence.event_log));
    // Only the command may hold these, so that their other ends see it when they are closed.
    drop(task.descriptors);
    context.confinement.gate = None;
    evidence.sinks = std::mem::take(&mut task.evidence.sinks);
    evidence.outbox = task.evidence.outbox.take();
    let main = main_supervisor
        .map(|(pid, channel)| SupervisorHandle::new(pid, channel, task.policy, task.evidence));
    BoundaryProcess::new(context, task.policy, evidence, started, main, server).run()
}

fn arguments(task: &SupervisorTask) -> &[CString] {
    match &task.workload {
        Ok(workload) => &workload.argv,
        Err(_) => &[],
    }
}

fn log_start(evidence: &mut Evidence) {
    evidence.event_log = evidence.event_log.clone().of(Layer::Boundary);
    let report = &evidence.report;
    let containment = match report.containment {
        Some(containment) => containment.to_string(),
        None => String::new(),
    };
    evidence.event_log.started(format_args!(
        "containment {containment} ({})",
        report.containment_reason
    ));
}
