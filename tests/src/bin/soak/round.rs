//! Plays one round, and checks that it leaves nothing behind.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use boundary_tests::live::STATE;
use boundary_tests::processes::{first_child, is_alive};
use boundary_tests::{Ending, Exited, Run, TestContext, await_that, await_value, processes};
use libc::{SIGCONT, SIGTERM};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::mount::{MountPropagationFlags, mount_change};

use crate::check::{Observed, check_round, killed_layer};
use crate::plan::{Fault, FaultKind, Layer, Mode, Plan, Request};

/// Makes our mounts shared, as systemd does, so that a mount that leaks from a run shows up here.
/// It cannot propagate beyond the worker's namespace.
pub fn share_mounts() {
    mount_change(
        "/",
        MountPropagationFlags::SHARED | MountPropagationFlags::REC,
    )
    .expect("share the mounts");
}

/// Plays the round and returns its summary for the tally. Panics if a check fails.
pub fn play(ctx: &TestContext, plan: &Plan) -> String {
    let mounts = || fs::read_to_string("/proc/self/mountinfo").expect("list the mounts");
    let mounts_before = mounts();
    let observed = if plan.mode == Mode::Exec {
        play_exec(ctx, plan)
    } else {
        play_run(ctx, plan)
    };
    assert_eq!(mounts(), mounts_before, "the mounts have changed");
    let cause = check_round(ctx, plan, &observed);
    let had_cgroup = ctx.has_report() && ctx.report().enforcement_of("memory") == Some("cgroup");
    let cgroup = if had_cgroup { ", in a cgroup" } else { "" };
    ctx.clear();
    let fault = match observed.fault {
        Some(fault) => match fault.kind {
            FaultKind::Kill => format!("KILL {:?}", fault.layer),
            FaultKind::Stop(_) => format!("STOP {:?}", fault.layer),
        },
        None => "unharmed".into(),
    };
    format!("{fault:<16} {cause}{cgroup}")
}

fn play_run(ctx: &TestContext, plan: &Plan) -> Observed {
    let sandbox = if plan.mode == Mode::Sandbox {
        "--sandbox --read ../bin"
    } else {
        ""
    };
    let run = ctx.run(&format!("{sandbox} {}", plan.words())).start();
    // The kernel drops a TERM for which a PID 1 is not yet listening.
    if ctx.is_init() && plan.request == Request::Term {
        await_that("PID 1 to listen", || {
            processes::listens_for(run.pid(), SIGTERM)
        });
    }
    let fault = apply_plan(ctx, plan, &run, run.pid());
    let outcome = if killed_layer(fault) == Some(Layer::Launcher) {
        run.finish_without_parent()
    } else {
        run.finish()
    };
    Observed {
        fault,
        ending: outcome.ending,
        stderr: outcome.stderr,
    }
}

fn play_exec(ctx: &TestContext, plan: &Plan) -> Observed {
    let holder = ctx.hold_command("").start();
    let boundary = await_value("the boundary to be idle", || {
        processes::named(processes::BOUNDARY)
            .iter()
            .find(|process| process.state == 'S')
            .map(|process| process.pid)
    });
    let descriptors = || {
        fs::read_dir(format!("/proc/{boundary}/fd"))
            .map(Iterator::count)
            .ok()
    };
    let descriptors_before = descriptors();

    let mut client = ctx
        .exec(&format!(
            "--report report.json --events events.jsonl {}",
            plan.words()
        ))
        .start();
    let fault = apply_plan(ctx, plan, &client, holder.pid());
    let ending = client.await_exit();
    let command_is_gone = || {
        processes::all()
            .iter()
            .all(|process| [holder.pid(), boundary].contains(&process.pid))
    };
    // A client that died of an early TERM cannot wait for its command, any more than a killed one.
    if killed_layer(fault) == Some(Layer::Launcher) || ending == Ending::Killed(SIGTERM) {
        client.await_that("the pipes to close", |client| {
            client.stdout.at_eof() && client.stderr.at_eof()
        });
        await_that("the command to be killed", command_is_gone);
    }
    assert!(
        client.reaches_eof_within(Duration::ZERO),
        "the client ended ({ending:?}) and its output is still open"
    );
    assert!(
        command_is_gone(),
        "the client ended ({ending:?}) and left its command"
    );

    if killed_layer(fault) == Some(Layer::Boundary) {
        assert_eq!(holder.finish().ending, Exited(125));
    } else {
        await_that("the boundary to close the command's descriptors", || {
            descriptors() == descriptors_before
        });
        ctx.touch(&format!("{STATE}/stop"));
        assert_eq!(holder.finish().ending, Exited(0));
    }
    Observed {
        fault,
        ending,
        stderr: client.stderr.text(),
    }
}

/// Makes the stop request and injects the fault, each at its time. Returns the fault if its layer
/// was alive to receive it.
fn apply_plan(ctx: &TestContext, plan: &Plan, run: &Run, outermost: i32) -> Option<Fault> {
    enum Step {
        Request,
        Inject(Fault),
        Continue,
    }
    let mut steps = vec![(plan.request_at, Step::Request)];
    if let Some(fault) = plan.fault {
        steps.push((fault.at, Step::Inject(fault)));
        if let (Layer::Launcher, FaultKind::Stop(pause)) = (fault.layer, fault.kind) {
            steps.push((fault.at + pause, Step::Continue));
        }
    }
    steps.sort_by_key(|(at, _)| *at);
    if plan.awaits_tree {
        await_that("the tree", || {
            ctx.exists("app.ready") || !is_alive(run.pid())
        });
    }

    let start = Instant::now();
    let mut injected = None;
    for (at, step) in steps {
        thread::sleep(at.saturating_sub(start.elapsed()));
        match step {
            Step::Request if plan.request == Request::Term => run.signal(SIGTERM),
            Step::Request if plan.request == Request::StopFile => ctx.touch("stop"),
            Step::Request => {}
            Step::Continue => run.signal(SIGCONT),
            Step::Inject(fault) => {
                if inject(fault, run, outermost) {
                    injected = Some(fault);
                }
            }
        }
    }
    injected
}

/// Signals the fault's layer, and returns whether that layer was alive. `outermost` is the parent
/// of the boundary.
fn inject(fault: Fault, run: &Run, outermost: i32) -> bool {
    let target = match fault.layer {
        Layer::Launcher => Some(run.pid()),
        Layer::Boundary => first_child(outermost),
        Layer::Supervisor => first_child(outermost).and_then(first_child),
    };
    let Some(pid) = target else { return false };
    let signal = match fault.kind {
        FaultKind::Kill => Signal::SIGKILL,
        FaultKind::Stop(_) => Signal::SIGSTOP,
    };
    is_alive(pid) && kill(Pid::from_raw(pid), signal).is_ok()
}

/// Returns the logs, the report and the processes that a failed round has left.
pub fn diagnostics(folder: &Path) -> String {
    let mut text = String::new();
    for name in [
        "app.log",
        "report.json",
        "events.jsonl",
        "state/events.jsonl",
    ] {
        let content = fs::read_to_string(folder.join(name)).unwrap_or_default();
        text += &format!("{name}:\n{content}");
    }
    format!("{text}processes: {:?}", processes::all())
}
