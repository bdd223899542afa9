//! The boundary process: PID 1 of the namespace, or a subreaper in its place. It forks the supervisors, carries
//! messages between each and its caller, and keeps the guarantee if either is lost.

mod command;
mod listener;
mod live;
mod status;
mod supervisor_handle;
mod vigil;

use std::os::fd::AsFd;

use boundary_report::Cause;
use boundary_report::event::Layer;
use boundary_report::event::LogEvent;
use boundary_supervisor::channel::{self, DownChannel, UpChannel};
use boundary_supervisor::driver::{SupervisorLinks, SupervisorTask, supervise};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::tree::Tree;
use boundary_sys::error::{Step, StepError};
use boundary_sys::namespace::{DelegatedNamespace, OwnNamespace};
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, Forked};
use boundary_sys::signals::SignalFd;
use rustix::process::Pid;

pub use self::live::Service;
use self::supervisor_handle::SupervisorHandle;
use crate::runtime::confinement::Confinement;

/// What every boundary has, live or not.
pub struct InitContext {
    pub signals: SignalFd,
    pub launcher: UpChannel,
    pub confinement: Confinement,
    /// Set if the namespace is ours, and will hold only one command.
    pub namespace: Option<DelegatedNamespace>,
}

pub fn run(mut task: SupervisorTask, service: Option<Service>, post: InitContext) -> ! {
    let _ = rustix::thread::set_name(c"boundary-init");
    let Evidence {
        event_log, report, ..
    } = &mut task.evidence;
    *event_log = event_log.clone().of(Layer::Boundary);
    let containment = report
        .containment
        .map(|containment| containment.to_string())
        .unwrap_or_default();
    event_log.started(format_args!(
        "containment {containment} ({})",
        report.containment_reason
    ));
    match service {
        Some(service) => live::serve(task, service, post),
        None if task
            .workload
            .as_ref()
            .is_ok_and(|workload| workload.argv.is_empty()) =>
        {
            drop(task.descriptors);
            vigil::keep(task.policy, task.evidence, post)
        }
        None => run_alone(task, post),
    }
}

/// A boundary that is for one command only.
fn run_alone(task: SupervisorTask, mut post: InitContext) -> ! {
    post.namespace = OwnNamespace::claim().map(OwnNamespace::delegate);
    let mut supervisor_handle = match fork_supervisor() {
        Ok(Fork::Supervisor(boundary)) => post.become_supervisor(task, boundary, None),
        Ok(Fork::Boundary(supervisor, channel)) => {
            SupervisorHandle::new(supervisor, channel, task.policy, task.evidence)
        }
        Err(error) => leave(
            task.evidence.failure(Cause::StartFailed, error),
            &mut { task.evidence },
            post,
        ),
    };
    drop(task.descriptors);
    post.confinement.gate = None;
    loop {
        let mut poll = Poll::default();
        post.launcher.watch(&mut poll);
        supervisor_handle.watch(&mut poll);
        post.confinement.watch(&mut poll);
        poll.read(&post.signals).wait();

        if post.signals.drain_for_term() {
            supervisor_handle.order(Order::Stop(Cause::Signal, supervisor_handle.policy.signal));
        }
        if let Some(order) = post
            .confinement
            .check_limits(supervisor_handle.policy.signal)
        {
            supervisor_handle.order(order);
        }
        supervisor_handle.take_orders(&mut post.launcher);
        process::reap_children(|change| supervisor_handle.notice_change(change));
        if let Some(final_report) = supervisor_handle.advance(
            true,
            |notice| post.launcher.send(notice),
            Tree::own_with_namespace,
        ) {
            leave(final_report, &mut supervisor_handle.evidence, post);
        }
    }
}

enum Fork {
    Boundary(Pid, DownChannel),
    Supervisor(UpChannel),
}

fn fork_supervisor() -> Result<Fork, StepError> {
    let (downward, upward) = channel::pair()?;
    Ok(match process::fork().step("fork the supervisor")? {
        Forked::Parent(supervisor) => Fork::Boundary(supervisor, downward),
        Forked::Child => Fork::Supervisor(upward),
    })
}

impl InitContext {
    /// `client` is the command's caller, if that is not the launcher.
    fn become_supervisor(
        self,
        task: SupervisorTask,
        boundary: UpChannel,
        client: Option<UpChannel>,
    ) -> ! {
        let Self {
            signals,
            launcher,
            confinement,
            namespace,
        } = self;
        let launcher = { client.unwrap_or(launcher) }
            .as_fd()
            .try_clone_to_owned()
            .ok();
        supervise(
            task,
            SupervisorLinks {
                signals,
                boundary,
                launcher,
                namespace,
            },
            confinement,
        )
    }
}

fn leave(
    mut final_report: FinalReport,
    evidence: &mut Evidence,
    InitContext {
        mut launcher,
        confinement,
        ..
    }: InitContext,
) -> ! {
    confinement.clean_up();
    evidence.record(&mut final_report);
    evidence.event_log.record(LogEvent::LayerExited);
    launcher.send(Notice::Finished(final_report));
    process::exit(0)
}
