//! Tests what `boundary` does as PID 1 of a container, above all for processes that enter it from
//! outside. No container engine is needed.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::thread::{self, JoinHandle};

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{as_pid_1, kill_lateness, time_to};

/// Starts a fixture named `entered` as a container engine's `exec` would: in the run's PID
/// namespace, with its parent outside.
fn start_in_container(ctx: &TestContext, run: &Run, options: &str) -> JoinHandle<Ending> {
    let namespace = File::open(format!("/proc/{}/ns/pid", run.pid())).unwrap();
    let mut command = Command::new("fixture");
    command
        .args(["app", "--name", "entered"])
        .args(options.split_whitespace());
    command
        .env("PATH", ctx.search_path())
        .current_dir(ctx.folder());
    let parent = thread::spawn(move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::ProcessID)).unwrap();
        command.status().unwrap().into()
    });
    ctx.await_ready("entered");
    parent
}

#[test]
fn a_process_that_entered_gets_term_and_its_whole_grace() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --exit 7")
            .start_until_ready(&["app"]);
        // The clean-up outlasts the command, and what a leftover would be given.
        let entered = start_in_container(ctx, &run, "--cleanup-ms 1500 --exit 3");
        let outcome = run.stop();
        assert_eq!((outcome.ending, outcome.stderr.as_str()), (Exited(7), ""));
        assert_eq!(entered.join().unwrap(), Exited(3));
        assert_eq!(ctx.signals("entered"), [SIGTERM]);
    });
}

#[test]
fn a_process_that_entered_gets_term_while_the_command_still_cleans_up() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --cleanup-until go")
            .start_until_ready(&["app"]);
        let entered = start_in_container(ctx, &run, "");
        run.signal(SIGTERM);
        ctx.await_signal("entered", SIGTERM);
        assert_eq!(entered.join().unwrap(), Exited(0));
        ctx.touch("go");
        assert_eq!(run.finish().ending, Exited(0));
    });
}

#[test]
fn a_process_that_entered_is_spared_for_the_stop_delay_too() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--stop-delay 0.5 -- fixture app")
            .start_until_ready(&["app"]);
        let entered = start_in_container(ctx, &run, "");
        let asked = monotonic_seconds();
        run.signal(SIGTERM);
        ctx.await_signal("entered", SIGTERM);
        assert!(monotonic_seconds() - asked >= 0.5);
        assert_eq!(
            (run.finish().ending, entered.join().unwrap()),
            (Exited(0), Exited(0))
        );
    });
}

#[test]
fn a_process_that_entered_gets_term_when_the_command_exits_by_itself() {
    only_where(as_pid_1, |ctx| {
        let script = format!("touch app.ready; {}; exit 7", until_exists("go"));
        let run = ctx
            .run_sh("--grace 1h --leftover-grace 1h", &script)
            .start_until_ready(&["app"]);
        let entered = start_in_container(ctx, &run, "--cleanup-ms 100");
        ctx.touch("go");
        assert_eq!(
            (run.finish().ending, entered.join().unwrap()),
            (Exited(7), Exited(0))
        );
        assert_eq!(ctx.signals("entered"), [SIGTERM]);
    });
}

#[track_caller]
fn assert_says_it_escalated(outcome: &Outcome) {
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(
        matches!(lines[..], [line] if line.starts_with("boundary: escalated to KILL")),
        "{lines:?}"
    );
}

#[test]
fn pid_1_says_in_one_line_that_it_killed_the_command() {
    only_where(as_pid_1, |ctx| {
        let outcome = ctx
            .boundary("run --grace 0.1 -- fixture app --stubborn")
            .start_until_ready(&["app"])
            .stop();
        assert_eq!(outcome.ending, Exited(137));
        assert_says_it_escalated(&outcome);
    });
}

#[test]
fn pid_1_says_that_it_killed_a_process_that_entered_and_keeps_the_commands_status() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--grace 2 -- fixture app --exit 7")
            .start_until_ready(&["app"]);
        let entered = start_in_container(ctx, &run, "--stubborn");
        let outcome = run.stop();
        assert_eq!(
            (outcome.ending, entered.join().unwrap()),
            (Exited(7), Killed(SIGKILL))
        );
        assert_says_it_escalated(&outcome);
        assert!(ctx.report().escalated);
        assert!((2.0..2.0 + kill_lateness()).contains(&time_to(ctx, "escalated")));
    });
}
