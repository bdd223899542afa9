//! The boundary process: PID 1 of the namespace, or a subreaper in its place. It forks the supervisors, carries
//! messages between each and its caller, and keeps the guarantee if either is lost.

mod clerk;
mod command;
mod live;
mod reception;
mod vigil;
mod ward;

use std::os::fd::AsFd;

use boundary_supervisor::channel::{self, Downward, Upward};
use boundary_supervisor::driver::{Assignment, Links, supervise};
use boundary_supervisor::error::{Step, StepError};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::journal::{Entry, Layer};
use boundary_supervisor::message::{Notice, Order, Verdict};
use boundary_supervisor::poll::Poll;
use boundary_supervisor::report::Cause;
use boundary_supervisor::sys::namespace::{LentNamespace, OwnNamespace};
use boundary_supervisor::sys::process::{self, Forked};
use boundary_supervisor::sys::signals::Signals;
use boundary_supervisor::tree::Tree;
use rustix::process::Pid;

pub use self::live::Service;
use self::ward::Ward;
use crate::walls::Walls;

/// What every boundary has, live or not.
pub struct Post {
    pub signals: Signals,
    pub launcher: Upward,
    pub walls: Walls,
    /// Set if the namespace is ours, and will hold only one command.
    pub namespace: Option<LentNamespace>,
}

pub fn run(mut assignment: Assignment, service: Option<Service>, post: Post) -> ! {
    let _ = rustix::thread::set_name(c"boundary-init");
    let Evidence {
        journal, report, ..
    } = &mut assignment.evidence;
    *journal = journal.clone().of(Layer::Boundary);
    let containment = report
        .containment
        .map(|containment| containment.to_string())
        .unwrap_or_default();
    journal.started(format_args!(
        "containment {containment} ({})",
        report.containment_reason
    ));
    match service {
        Some(service) => live::serve(assignment, service, post),
        None if assignment
            .workload
            .as_ref()
            .is_ok_and(|workload| workload.argv.is_empty()) =>
        {
            drop(assignment.descriptors);
            vigil::keep(assignment.policy, assignment.evidence, post)
        }
        None => run_alone(assignment, post),
    }
}

/// A boundary that is for one command only.
fn run_alone(assignment: Assignment, mut post: Post) -> ! {
    post.namespace = OwnNamespace::claim().map(OwnNamespace::lend);
    let mut ward = match fork_supervisor() {
        Ok(Fork::Supervisor(boundary)) => post.become_supervisor(assignment, boundary, None),
        Ok(Fork::Boundary(supervisor, channel)) => {
            Ward::new(supervisor, channel, assignment.policy, assignment.evidence)
        }
        Err(error) => leave(
            assignment.evidence.failure(Cause::StartFailed, error),
            &mut { assignment.evidence },
            post,
        ),
    };
    drop(assignment.descriptors);
    post.walls.gate = None;
    loop {
        let mut poll = Poll::default();
        post.launcher.watch(&mut poll);
        ward.watch(&mut poll);
        post.walls.watch(&mut poll);
        poll.read(&post.signals).wait();

        if post.signals.drain_for_term() {
            ward.order(Order::Stop(Cause::Signal, ward.policy.signal));
        }
        if let Some(order) = post.walls.check_limits(ward.policy.signal) {
            ward.order(order);
        }
        ward.take_orders(&mut post.launcher);
        process::reap_children(|change| ward.notice_change(change));
        if let Some(verdict) = ward.advance(
            true,
            |notice| post.launcher.send(notice),
            Tree::everything_ours,
        ) {
            leave(verdict, &mut ward.evidence, post);
        }
    }
}

enum Fork {
    Boundary(Pid, Downward),
    Supervisor(Upward),
}

fn fork_supervisor() -> Result<Fork, StepError> {
    let (downward, upward) = channel::pair()?;
    Ok(match process::fork().step("fork the supervisor")? {
        Forked::Parent(supervisor) => Fork::Boundary(supervisor, downward),
        Forked::Child => Fork::Supervisor(upward),
    })
}

impl Post {
    /// `client` is the command's caller, if that is not the launcher.
    fn become_supervisor(
        self,
        assignment: Assignment,
        boundary: Upward,
        client: Option<Upward>,
    ) -> ! {
        let Self {
            signals,
            launcher,
            walls,
            namespace,
        } = self;
        let launcher = { client.unwrap_or(launcher) }
            .as_fd()
            .try_clone_to_owned()
            .ok();
        supervise(
            assignment,
            Links {
                signals,
                boundary,
                launcher,
                namespace,
            },
            walls,
        )
    }
}

fn leave(
    mut verdict: Verdict,
    evidence: &mut Evidence,
    Post {
        mut launcher,
        walls,
        ..
    }: Post,
) -> ! {
    walls.clear_away();
    evidence.record(&mut verdict);
    evidence.journal.record(Entry::LayerExited);
    launcher.send(Notice::Finished(verdict));
    process::exit(0)
}
