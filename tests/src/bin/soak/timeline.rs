//! Does to a running command what the plan says, each thing at its time.

use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use boundary_tests::processes::{self, is_alive};
use boundary_tests::{Exited, Killed, Run, await_that};
use libc::{SIGKILL, SIGTERM};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::command_line::STOP_FILE;
use crate::fault::Targets;
use crate::host::Host;
use crate::plan::{Fault, FaultKind, Plan, Request, Room, Shortage, Target};
use crate::workspace::{self, count_edits};

/// What came of the plan.
#[derive(Clone, Debug, Default)]
pub struct Happened {
    /// The fault, if its process was alive to receive it.
    pub fault: Option<Fault>,
    /// The count of edits as a live snapshot began and as it ended, if it succeeded.
    pub edits_during_snapshot: Option<RangeInclusive<usize>>,
}

impl Happened {
    pub fn killed(&self) -> Option<Target> {
        match self.fault {
            Some(fault) if fault.kind == FaultKind::Kill => Some(fault.target),
            _ => None,
        }
    }

    /// Returns whether the fault killed one of these.
    pub fn has_killed(&self, targets: &[Target]) -> bool {
        self.killed().is_some_and(|it| targets.contains(&it))
    }
}

enum Step {
    Request,
    Inject(Fault),
    Thaw,
    FillDisk(Room),
    StartSnapshot,
    KillSnapshot,
}

fn steps_of(plan: &Plan) -> Vec<(Duration, Step)> {
    let mut steps = vec![(plan.request_at, Step::Request)];
    if let Some(fault) = plan.fault {
        steps.push((fault.at, Step::Inject(fault)));
        if let FaultKind::Freeze(pause) = fault.kind {
            steps.push((fault.at + pause, Step::Thaw));
        }
    }
    if let Some(Shortage::Disk(room, at)) = plan.shortage {
        steps.push((at, Step::FillDisk(room)));
    }
    if let Some(snapshot) = plan.live_snapshot {
        steps.push((snapshot.at, Step::StartSnapshot));
        if let Some(delay) = snapshot.killed_after {
            steps.push((snapshot.at + delay, Step::KillSnapshot));
        }
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

pub fn play(host: &Host, plan: &Plan, targets: &Targets) -> Happened {
    if plan.awaits_tree {
        await_that("the tree", || {
            host.is_workload_ready() || !is_alive(targets.started)
        });
    }
    let start = Instant::now();
    let (mut injected, mut snapshot) = (None, None);
    for (at, step) in steps_of(plan) {
        thread::sleep(at.saturating_sub(start.elapsed()));
        match (step, &injected, &snapshot) {
            (Step::Request, ..) => request_stop(host, plan.request, targets),
            (Step::Inject(fault), ..) => injected = targets.inject(fault),
            (Step::Thaw, Some(frozen), _) => frozen.thaw(),
            (Step::FillDisk(room), ..) => host.disk.leave_only(room),
            (Step::StartSnapshot, ..) => snapshot = Some(Snapshot::start(host)),
            (Step::KillSnapshot, _, Some(snapshot)) => snapshot.run.signal(SIGKILL),
            (Step::Thaw | Step::KillSnapshot, ..) => {}
        }
    }
    Happened {
        fault: injected.and(plan.fault),
        edits_during_snapshot: snapshot.and_then(|snapshot| snapshot.finish(host, plan, targets)),
    }
}

fn request_stop(host: &Host, request: Request, targets: &Targets) {
    match request {
        Request::Term => processes::signal(targets.started, SIGTERM),
        Request::StopBoundary => processes::signal(targets.launcher, SIGTERM),
        Request::StopFile => host.ctx.touch(STOP_FILE),
        Request::NaturalExit | Request::Timeout => {}
    }
}

/// A snapshot of the live boundary's workspace that is being taken.
struct Snapshot<'a> {
    run: Run<'a>,
    edits_before: usize,
}

impl<'a> Snapshot<'a> {
    fn start(host: &'a Host) -> Self {
        let edits_before = count_edits(host);
        let (name, label) = (workspace::NAME, workspace::LIVE_SNAPSHOT);
        let launch = host.client(&format!("workspace snapshot {name} {label}"));
        let run = launch.start();
        Self { run, edits_before }
    }

    fn finish(
        mut self,
        host: &Host,
        plan: &Plan,
        targets: &Targets,
    ) -> Option<RangeInclusive<usize>> {
        self.run.await_exit();
        reap_orphaned_forks(targets);
        let outcome = self.run.finish_client();
        let is_disk_full = matches!(plan.shortage, Some(Shortage::Disk(..)));
        match outcome.ending {
            Exited(0) => Some(self.edits_before..=count_edits(host)),
            Killed(SIGKILL) => None,
            Exited(125) if is_disk_full && outcome.stderr.contains("No space left") => None,
            // A pause cannot hold a command that starts after it.
            Exited(125) if !plan.awaits_tree && outcome.stderr.contains("kept changing") => None,
            // A pause does not hold the sandbox's helper, which renames folders.
            Exited(125) if outcome.stderr.contains("is being renamed") => None,
            _ => panic!("the live snapshot failed: {outcome:?}"),
        }
    }
}

/// Waits for the process with which a killed snapshot paused the commands. We are its init.
fn reap_orphaned_forks(targets: &Targets) {
    for process in processes::all() {
        let is_known = process.pid == targets.started || targets.residents.contains(&process.pid);
        if process.parent == 1 && process.name == processes::LAUNCHER && !is_known {
            await_that("the snapshot's fork to end", || !is_alive(process.pid));
            waitpid(Pid::from_raw(process.pid), None).expect("reap the snapshot's fork");
        }
    }
}
