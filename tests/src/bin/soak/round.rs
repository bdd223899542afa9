//! Plays one round, and checks that it leaves nothing behind.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use boundary_tests::live::STATE;
use boundary_tests::processes::{first_child, is_alive};
use boundary_tests::{Ending, Exited, Run, TestContext, await_that, await_value, processes};
use libc::{SIGCONT, SIGTERM};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Pid, Signal, kill_process};

use crate::judge::{self, Seen};
use crate::plan::{Blow, Door, Harm, Layer, Plan, Request};

/// Lets a mount that a run fails to keep to itself reach us, as it would under systemd. It goes no further.
pub fn share_mounts() {
    mount_change(
        "/",
        MountPropagationFlags::SHARED | MountPropagationFlags::REC,
    )
    .expect("share the mounts");
}

/// Returns how the round ended, for the tally. Panics if a promise was broken.
pub fn play(ctx: &TestContext, plan: &Plan) -> String {
    let mounts = || fs::read_to_string("/proc/self/mountinfo").expect("list the mounts");
    let mounts_before = mounts();
    let seen = if plan.door == Door::Exec {
        play_exec(ctx, plan)
    } else {
        play_run(ctx, plan)
    };
    assert_eq!(mounts(), mounts_before, "the mounts have changed");
    let cause = judge::examine(ctx, plan, &seen);
    let had_cgroup = ctx.has_report() && ctx.report().enforcement_of("memory") == Some("cgroup");
    let cgroup = if had_cgroup { ", in a cgroup" } else { "" };
    ctx.clear();
    let blow = match seen.blow {
        Some(Blow {
            layer,
            harm: Harm::Kill,
            ..
        }) => format!("KILL {layer:?}"),
        Some(Blow { layer, .. }) => format!("STOP {layer:?}"),
        None => "unharmed".into(),
    };
    format!("{blow:<16} {cause}{cgroup}")
}

fn play_run(ctx: &TestContext, plan: &Plan) -> Seen {
    let sandbox = if plan.door == Door::Sandbox {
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
    let blow = disturb(ctx, plan, &run, run.pid());
    let outcome = if killed(blow) == Some(Layer::Launcher) {
        run.finish_without_parent()
    } else {
        run.finish()
    };
    Seen {
        blow,
        ending: outcome.ending,
        stderr: outcome.stderr,
    }
}

fn play_exec(ctx: &TestContext, plan: &Plan) -> Seen {
    let holder = ctx.hold_command("").start();
    let boundary = await_value("the boundary to be idle", || {
        processes::named(processes::BOUNDARY)
            .iter()
            .find(|it| it.state == 'S')
            .map(|it| it.pid)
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
    let blow = disturb(ctx, plan, &client, holder.pid());
    let ending = client.await_exit();
    let is_clear = || {
        processes::all()
            .iter()
            .all(|process| [holder.pid(), boundary].contains(&process.pid))
    };
    // A client that TERM reached before it was ready is as dead as one that was killed.
    if killed(blow) == Some(Layer::Launcher) || ending == Ending::Killed(SIGTERM) {
        client.await_that("the pipes to close", |client| {
            client.stdout.at_eof() && client.stderr.at_eof()
        });
        await_that("the command to be killed", is_clear);
    }
    assert!(
        client.reaches_eof_within(Duration::ZERO),
        "the client ended ({ending:?}) and its output is still open"
    );
    assert!(
        is_clear(),
        "the client ended ({ending:?}) and left its command"
    );

    if killed(blow) == Some(Layer::Boundary) {
        assert_eq!(holder.finish().ending, Exited(125));
    } else {
        await_that("the boundary to close the command's descriptors", || {
            descriptors() == descriptors_before
        });
        ctx.touch(&format!("{STATE}/stop"));
        assert_eq!(holder.finish().ending, Exited(0));
    }
    Seen {
        blow,
        ending,
        stderr: client.stderr.text(),
    }
}

/// Makes the request and deals the blow, each at its time. Returns the blow if it found its layer.
fn disturb(ctx: &TestContext, plan: &Plan, run: &Run, outermost: i32) -> Option<Blow> {
    enum Step {
        Request,
        Strike(Blow),
        Continue,
    }
    let mut steps = vec![(plan.request_at, Step::Request)];
    if let Some(blow) = plan.blow {
        steps.push((blow.at, Step::Strike(blow)));
        if let (Layer::Launcher, Harm::Stop(pause)) = (blow.layer, blow.harm) {
            steps.push((blow.at + pause, Step::Continue));
        }
    }
    steps.sort_by_key(|(at, _)| *at);
    if plan.awaits_tree {
        await_that("the tree", || {
            ctx.exists("app.ready") || !is_alive(run.pid())
        });
    }

    let (start, mut landed) = (Instant::now(), None);
    for (at, step) in steps {
        thread::sleep(at.saturating_sub(start.elapsed()));
        match step {
            Step::Request if plan.request == Request::Term => run.signal(SIGTERM),
            Step::Request if plan.request == Request::StopFile => ctx.touch("stop"),
            Step::Request => {}
            Step::Continue => run.signal(SIGCONT),
            Step::Strike(blow) => {
                let target = match blow.layer {
                    Layer::Launcher => Some(run.pid()),
                    Layer::Boundary => first_child(outermost),
                    Layer::Supervisor => first_child(outermost).and_then(first_child),
                };
                let signal = if blow.harm == Harm::Kill {
                    Signal::KILL
                } else {
                    Signal::STOP
                };
                let target = target.filter(|&pid| is_alive(pid)).and_then(Pid::from_raw);
                landed = target
                    .and_then(|pid| kill_process(pid, signal).ok())
                    .map(|()| blow);
            }
        }
    }
    landed
}

pub fn killed(blow: Option<Blow>) -> Option<Layer> {
    blow.filter(|blow| blow.harm == Harm::Kill)
        .map(|blow| blow.layer)
}

/// What a failed round has left to go by.
pub fn remains(folder: &Path) -> String {
    let show = |name| {
        format!(
            "{name}:\n{}",
            fs::read_to_string(folder.join(name)).unwrap_or_default()
        )
    };
    let files = [
        "app.log",
        "report.json",
        "events.jsonl",
        "state/events.jsonl",
    ]
    .map(show)
    .concat();
    format!("{files}processes: {:?}", processes::all())
}
