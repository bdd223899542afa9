//! What a container's entrypoint needs, as far as it can be seen without an engine.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::thread::{self, JoinHandle};

use boundary_tests::*;
use libc::{SIGHUP, SIGKILL, SIGTERM};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{assert_refused, has_a_caller, kill_lateness, until_exists};

fn as_pid_1(setting: Setting) -> bool {
    !has_a_caller(setting)
}

/// Seconds from the first request to stop until the first event of this kind.
#[track_caller]
fn time_to(ctx: &TestContext, kind: &str) -> f64 {
    ctx.await_event(kind).time - ctx.await_event("stop_requested").time
}

#[test]
fn the_grace_begins_when_the_stop_delay_ends() {
    everywhere(|ctx| {
        let run = ctx
            .run("--stop-delay 0.6 --grace 0.4 -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        assert_eq!(run.stop().ending, ctx.death_by(SIGKILL));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        assert!(time_to(ctx, "signal_sent") >= 0.6);
        assert!((1.0..1.0 + kill_lateness()).contains(&time_to(ctx, "escalated")));
    });
}

#[test]
fn during_the_stop_delay_the_command_runs_on_and_gets_other_signals() {
    everywhere(|ctx| {
        let options = format!(
            "--stop-delay 1h --heartbeat 20ms -- fixture app --stop-signal {SIGHUP} --exit 7"
        );
        let mut run = ctx.run(&options).start_until_ready(&["app"]);
        run.signal(SIGTERM);
        ctx.await_event("stop_requested");
        run.await_more_stderr_lines(3);
        run.signal(SIGHUP);
        // Once the command has exited there is nothing to delay for.
        assert_eq!(run.finish().ending, Exited(7));
        assert_eq!(ctx.signals("app"), [SIGHUP]);
    });
}

#[test]
fn later_requests_neither_shorten_nor_restart_the_stop_delay() {
    everywhere(|ctx| {
        let run = ctx
            .run("--stop-delay 0.5 -- fixture app --cleanup-until go")
            .start_until_ready(&["app"]);
        await_that("the delay to end", || {
            run.signal(SIGTERM);
            !ctx.signals("app").is_empty()
        });
        ctx.touch("go");
        assert_eq!(run.finish().ending, Exited(0));
        assert!(time_to(ctx, "signal_sent") >= 0.5);
    });
}

#[test]
fn a_deadline_does_not_wait_for_the_stop_delay() {
    everywhere(|ctx| {
        assert_eq!(
            ctx.run("--stop-delay 1h --timeout 0.1 -- sleep 3600")
                .finish()
                .ending,
            Exited(124)
        );
    });
}

#[test]
fn cwd_moves_the_command_and_not_the_evidence() {
    everywhere(|ctx| {
        ctx.write_executable("app/where", "#!/bin/sh\npwd -P\n");
        let outcome = ctx.run("--cwd app -- ./where").finish();
        assert_eq!(outcome.stdout, format!("{}\n", ctx.path("app").display()));
        assert_eq!(ctx.report().exit_code, Some(0));
    });
}

#[test]
fn a_cwd_that_is_no_folder_is_our_failure_and_not_the_commands() {
    everywhere(|ctx| {
        ctx.touch("plain-file");
        for cwd in ["no-such-folder", "plain-file"] {
            let outcome = ctx
                .run("--cwd")
                .args([cwd, "--", "touch"])
                .args([ctx.path("ran")])
                .finish();
            assert_refused(ctx, &outcome, cwd);
        }
    });
}

#[test]
fn env_adds_and_replaces_variables_and_the_last_one_wins() {
    everywhere(|ctx| {
        let launch = ctx.run("--env OLD=new --env TWICE=1 --env TWICE=2 --env EMPTY= --env");
        let outcome = launch
            .args(["TEXT=a=b $c", "--", "env"])
            .env("OLD", "old")
            .env("OLDER", "kept")
            .finish();
        let mut variables: Vec<_> = outcome
            .stdout
            .lines()
            .filter(|line| !line.starts_with("PATH="))
            .collect();
        variables.sort_unstable();
        assert_eq!(
            variables,
            ["EMPTY=", "OLD=new", "OLDER=kept", "TEXT=a=b $c", "TWICE=2"]
        );
    });
}

#[test]
fn the_command_is_looked_for_in_the_path_that_env_sets() {
    everywhere(|ctx| {
        ctx.write_executable("tools/tool", "#!/bin/sh\nexit 7\n");
        assert_eq!(
            ctx.run("--env PATH=tools -- tool").finish().ending,
            Exited(7)
        );
    });
}

#[test]
fn env_needs_a_name_and_a_value() {
    everywhere(|ctx| {
        for assignment in ["NAME", "=value"] {
            assert_refused(
                ctx,
                &ctx.run(&format!("--env {assignment} -- touch ran"))
                    .finish(),
                "NAME=VALUE",
            );
        }
    });
}

/// The `LISTEN_PID` that the command sees, and its own PID, when the caller sets it to this shell word.
fn listen_pid_and_own(ctx: &TestContext, options: &str, word: &str) -> (String, String) {
    let caller = format!(r#"LISTEN_PID={word} exec "$@""#);
    let outcome = ctx
        .run_sh(options, "echo $LISTEN_PID $$")
        .called_by_sh(&caller)
        .finish();
    let (listen_pid, own) = outcome.stdout.trim().split_once(' ').expect("two numbers");
    (listen_pid.into(), own.into())
}

#[test]
fn a_listen_pid_that_named_us_names_the_command() {
    everywhere(|ctx| {
        let (listen_pid, own) = listen_pid_and_own(ctx, "", "$$");
        assert_eq!(listen_pid, own);
    });
}

#[test]
fn any_other_listen_pid_is_left_alone() {
    everywhere(|ctx| {
        assert_eq!(listen_pid_and_own(ctx, "", "99999").0, "99999");
        assert_eq!(
            listen_pid_and_own(ctx, "--env LISTEN_PID=99999", "$$").0,
            "99999"
        );
    });
}

/// Starts `fixture app --name entrant` as an engine's `exec` would: in the run's PID namespace, with its parent outside.
fn enter(ctx: &TestContext, run: &Run, options: &str) -> JoinHandle<Ending> {
    let namespace = File::open(format!("/proc/{}/ns/pid", run.pid())).unwrap();
    let mut command = Command::new("fixture");
    command
        .args(["app", "--name", "entrant"])
        .args(options.split_whitespace());
    command
        .env("PATH", ctx.search_path())
        .current_dir(ctx.folder());
    let parent = thread::spawn(move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::ProcessID)).unwrap();
        command.status().unwrap().into()
    });
    ctx.await_ready("entrant");
    parent
}

#[test]
fn a_process_that_entered_gets_term_and_its_whole_grace() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --exit 7")
            .start_until_ready(&["app"]);
        // The clean-up outlasts the command, and what a leftover would be given.
        let entrant = enter(ctx, &run, "--cleanup-ms 1500 --exit 3");
        let outcome = run.stop();
        assert_eq!((outcome.ending, outcome.stderr.as_str()), (Exited(7), ""));
        assert_eq!(entrant.join().unwrap(), Exited(3));
        assert_eq!(ctx.signals("entrant"), [SIGTERM]);
    });
}

#[test]
fn a_process_that_entered_gets_term_while_the_command_still_cleans_up() {
    only_where(as_pid_1, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --cleanup-until go")
            .start_until_ready(&["app"]);
        let entrant = enter(ctx, &run, "");
        run.signal(SIGTERM);
        ctx.await_signal("entrant", SIGTERM);
        assert_eq!(entrant.join().unwrap(), Exited(0));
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
        let entrant = enter(ctx, &run, "");
        let asked = monotonic_seconds();
        run.signal(SIGTERM);
        ctx.await_signal("entrant", SIGTERM);
        assert!(monotonic_seconds() - asked >= 0.5);
        assert_eq!(
            (run.finish().ending, entrant.join().unwrap()),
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
        let entrant = enter(ctx, &run, "--cleanup-ms 100");
        ctx.touch("go");
        assert_eq!(
            (run.finish().ending, entrant.join().unwrap()),
            (Exited(7), Exited(0))
        );
        assert_eq!(ctx.signals("entrant"), [SIGTERM]);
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
        let entrant = enter(ctx, &run, "--stubborn");
        let outcome = run.stop();
        assert_eq!(
            (outcome.ending, entrant.join().unwrap()),
            (Exited(7), Killed(SIGKILL))
        );
        assert_says_it_escalated(&outcome);
        assert!(ctx.report().escalated);
        assert!((2.0..2.0 + kill_lateness()).contains(&time_to(ctx, "escalated")));
    });
}
