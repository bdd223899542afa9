//! Tests that every kind of stop works while the set-up is stuck, and that the command never runs.

use std::fs::{self, File};
use std::io::{Write, read_to_string};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGUSR1};
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::fs::{FlockOperation, flock};

use crate::{assert_refused, has_a_caller, mount_disk};

const EVIDENCE: &str = "--report report.json --events events.jsonl";

/// Prepares `run` or `hold` with a policy on a FIFO, which blocks the set-up.
fn with_stuck_policy<'a>(ctx: &'a TestContext, subcommand: &str, options: &str) -> Launch<'a> {
    ctx.clear();
    drop(ctx.fifo("policy"));
    let rest = match subcommand {
        "run" => "-- touch ran",
        _ => "--state state",
    };
    ctx.boundary(&format!(
        "{subcommand} --policy policy {EVIDENCE} {options} {rest}"
    ))
}

/// Waits until the policy has a reader, which then waits for as long as the result is open.
fn await_policy_reader(ctx: &TestContext) -> File {
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    await_value("a reader", || options.open(ctx.path("policy")).ok())
}

/// Checks the report and the event log of a run that was stopped before its command started.
#[track_caller]
fn assert_stopped(ctx: &TestContext, cause: &str, status: i32) {
    assert!(!ctx.exists("ran"), "the command ran");
    let report = ctx.report();
    assert_eq!((report.cause.as_str(), report.exit_status), (cause, status));
    assert_eq!(report.main_process(), (None, None));
    assert_eq!(report.error, None);
    let events = ctx.events();
    let kinds: Vec<_> = events.iter().map(|it| it.event.as_str()).collect();
    assert_eq!(kinds, ["started", "stop_requested", "layer_exited"]);
    assert_eq!(events[1].cause.as_deref(), Some(cause));
}

#[test]
fn a_signal_that_would_end_the_command_ends_the_set_up() {
    everywhere(|ctx| {
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            let run = with_stuck_policy(ctx, "run", "").start();
            let _writer = await_policy_reader(ctx);
            run.signal(signal);
            assert_eq!(run.finish().ending, ctx.death_by(signal));
            assert_stopped(ctx, "signal", 128 + signal);
        }
        let hold = with_stuck_policy(ctx, "hold", "").start();
        let _writer = await_policy_reader(ctx);
        assert_eq!(hold.stop().ending, Exited(0));
        assert_stopped(ctx, "signal", 0);
    });
}

#[test]
fn the_stop_file_ends_the_set_up() {
    everywhere(|ctx| {
        for (subcommand, status) in [("run", 143), ("hold", 0)] {
            let run = with_stuck_policy(ctx, subcommand, "--stop-file stop").start();
            let _writer = await_policy_reader(ctx);
            ctx.touch("stop");
            assert_eq!(run.finish().ending, Exited(status));
            assert_stopped(ctx, "stop_file", status);
        }
    });
}

#[test]
fn the_timeout_ends_the_set_up() {
    everywhere(|ctx| {
        for subcommand in ["run", "hold"] {
            let outcome = with_stuck_policy(ctx, subcommand, "--timeout 50ms").finish();
            assert_eq!(outcome.ending, Exited(124));
            assert_stopped(ctx, "timeout", 124);
            assert!(ctx.report().wall_seconds >= 0.05);
        }
    });
}

#[test]
fn the_callers_death_ends_the_set_up() {
    only_where(has_a_caller, |ctx| {
        for (subcommand, status) in [("run", 143), ("hold", 0)] {
            let caller = with_stuck_policy(ctx, subcommand, "--stop-with-parent")
                .called_by_sh(r#""$@"; exit"#)
                .start();
            let _writer = await_policy_reader(ctx);
            caller.kill();
            assert_stopped(ctx, "parent_died", status);
        }
    });
}

#[test]
fn a_detaching_hold_gives_up_when_its_foreground_process_is_stopped() {
    only_where(has_a_caller, |ctx| {
        // The background process waits for this lock.
        fs::create_dir(ctx.path("state")).unwrap();
        let folder = File::open(ctx.path("state")).unwrap();
        flock(&folder, FlockOperation::LockExclusive).unwrap();
        let foreground = ctx.hold_command(&format!("--detach {EVIDENCE}")).start();
        ctx.await_file("events.jsonl");
        foreground.signal(SIGTERM);
        assert_eq!(foreground.finish_without_parent().ending, Killed(SIGTERM));
        assert_stopped(ctx, "parent_died", 143);
    });
}

#[test]
fn two_signals_at_the_end_of_the_set_up_give_one_outcome() {
    only_where(one_containment, |ctx| {
        let run = with_stuck_policy(ctx, "run", "--stop-on USR1").start();
        let writer = await_policy_reader(ctx);
        run.signal(SIGTERM);
        run.signal(SIGUSR1);
        drop(writer);
        assert_eq!(run.finish().ending, Killed(SIGTERM));
        assert_stopped(ctx, "signal", 143);
    });
}

#[test]
fn a_set_up_that_comes_unstuck_after_the_stop_leaves_the_evidence_alone() {
    only_where(one_containment, |ctx| {
        let launch = with_stuck_policy(ctx, "run", "");
        // The wait for this report's reader keeps the stopped launcher alive for a second.
        drop(ctx.fifo("report.json"));
        let run = launch.start();
        let writer = await_policy_reader(ctx);
        run.signal(SIGTERM);
        ctx.await_event("stop_requested");
        drop(writer);
        let ending = run.finish().ending;
        fs::remove_file(ctx.path("report.json")).unwrap();
        assert_eq!(ending, Exited(125));
        let kinds: Vec<_> = ctx.events().into_iter().map(|it| it.event).collect();
        assert_eq!(kinds, ["started", "stop_requested", "layer_exited"]);
    });
}

#[test]
fn a_slow_policy_is_used_and_its_time_is_counted() {
    only_where(one_containment, |ctx| {
        let run = with_stuck_policy(ctx, "run", "--stop-file stop").start();
        let mut writer = await_policy_reader(ctx);
        let since = monotonic_seconds();
        await_that("time to pass", || monotonic_seconds() > since + 0.3);
        writer.write_all(b"net = 'host'\n").unwrap();
        drop(writer);
        assert_eq!(run.finish().ending, Exited(0));
        assert!(ctx.exists("ran") && ctx.report().wall_seconds >= 0.3);
    });
}

#[test]
fn the_report_of_a_stopped_set_up_can_go_to_a_fifo_or_a_descriptor() {
    everywhere(|ctx| {
        drop(ctx.fifo("policy"));
        let reader = ctx.fifo("pipe");
        let run = |report| {
            let words = format!("--policy policy --timeout 50ms --report {report} -- true");
            ctx.boundary("run").args(words.split(' ')).finish()
        };
        assert_eq!(Report::parse(&run("/dev/stdout").stdout).cause, "timeout");
        assert_eq!(run("pipe").ending, Exited(124));
        let text = read_to_string(reader).unwrap();
        assert_eq!(Report::parse(&text).cause, "timeout");

        let unread = run("pipe");
        assert_eq!(unread.ending, Exited(125));
        assert!(unread.stderr.contains("no reader"));
    });
}

#[test]
fn term_ends_a_boundary_process_that_never_gets_ready() {
    only_where(one_containment, |ctx| {
        let run = with_stuck_policy(ctx, "run", "").start();
        let writer = await_policy_reader(ctx);
        // The child of a traced process is born suspended, and CONT does not wake it.
        let launcher = Pid::from_raw(run.pid());
        ptrace::seize(launcher, Options::PTRACE_O_TRACEFORK).unwrap();
        drop(writer);
        waitpid(launcher, None).unwrap();
        let boundary = Pid::from_raw(ptrace::getevent(launcher).unwrap() as i32);
        waitpid(boundary, None).unwrap();
        ptrace::detach(launcher, None).unwrap();

        run.signal(SIGTERM);
        let end = waitpid(boundary, None).unwrap();
        assert!(matches!(end, WaitStatus::Signaled(_, by, _) if by as i32 == SIGKILL));
        let outcome = run.finish();
        assert_eq!(outcome.ending, Killed(SIGTERM));
        assert!(outcome.elapsed < LIVENESS_LIMIT, "the set-up timed out");
        assert_stopped(ctx, "signal", 143);
    });
}

#[test]
fn a_stop_withdraws_an_exec_that_its_boundary_has_not_accepted() {
    only_where(one_containment, |ctx| {
        let hold = ctx.hold("");
        let starved = trace::Starved::new(processes::await_named(processes::BOUNDARY));
        for (option, cause) in [
            ("", "signal"),
            ("--stop-file stop", "stop_file"),
            ("--stop-with-parent", "parent_died"),
        ] {
            let mut launch = ctx.exec(&format!("{EVIDENCE} --grace 1h {option} -- touch ran"));
            if cause == "parent_died" {
                launch = launch.called_by_sh(r#""$@"; exit"#);
            }
            let mut client = launch.start();
            ctx.await_event("started");
            match cause {
                "signal" => client.signal(SIGTERM),
                "stop_file" => ctx.touch("stop"),
                _ => client.signal(SIGKILL),
            }
            client.await_exit();
            ctx.await_event("layer_exited");
            assert_stopped(ctx, cause, 143);
            fs::remove_file(ctx.path("events.jsonl")).unwrap();
        }
        drop(starved);
        ctx.exec("-- true").output();
        hold.signal(SIGTERM);
        hold.finish_without_parent();
        assert!(!ctx.exists("ran"), "a withdrawn command ran");
    });
}

/// Only root may open `/dev/fuse`.
#[test]
fn a_file_system_that_never_answers_does_not_hold_up_a_stop() {
    let applies = |setting: Setting| one_containment(setting) && setting.user == User::Root;
    only_where(applies, |ctx| {
        let Ok(server) = File::options().read(true).write(true).open("/dev/fuse") else {
            return skip("it needs /dev/fuse");
        };
        let fd = server.as_raw_fd();
        let options = format!("fd={fd},rootmode=40000,user_id=0,group_id=0");
        mount_disk(ctx, "fuse", &options);
        std::os::unix::fs::symlink("disk/events", ctx.path("link")).unwrap();
        for (words, status) in [
            ("run --stop-file disk/stop", 124),
            ("run --events disk/events", 125),
            ("run --events link", 125),
            ("exec --state disk/state", 124),
        ] {
            let words = format!("{words} --timeout 50ms --report report.json -- touch ran");
            assert_eq!(ctx.boundary(&words).finish().ending, Exited(status));
            let report = ctx.report();
            assert_eq!((&*report.cause, report.exit_status), ("timeout", status));
            fs::remove_file(ctx.path("report.json")).unwrap();
        }
        let launch = ctx.run("--timeout 50ms --report disk/report -- touch ran");
        assert_refused(ctx, &launch.finish(), "does not answer");
    });
}

#[test]
fn a_policy_has_a_bounded_size_and_its_refusal_leaves_no_older_report() {
    only_where(one_containment, |ctx| {
        ctx.write("largest", &"#".repeat(1 << 20));
        ctx.write("larger", &"#".repeat((1 << 20) + 1));
        for policy in ["larger", "/dev/zero"] {
            let accepted = ctx.run("--policy largest -- true").finish();
            assert!(accepted.ending == Exited(0) && ctx.has_report());
            let launch = ctx.run(&format!("--policy {policy} -- touch ran"));
            assert_refused(ctx, &launch.finish(), "limit of 1 MiB");
            assert!(!ctx.has_report());
        }
    });
}
