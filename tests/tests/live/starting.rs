//! Tests the ways to start a live boundary: `hold`, `hold --detach` and `run --state`.

use std::fs::File;
use std::os::fd::AsFd;

use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGTERM};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{can_detach, fixture_count};

#[test]
fn hold_runs_no_program_and_exits_0_on_a_signal() {
    everywhere(|ctx| {
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            let boundary = ctx.hold("--grace 1h");
            await_that("only the two layers to be left", || {
                processes::all().len() == 2
            });
            boundary.signal(signal);
            let outcome = boundary.finish();
            assert_eq!(
                (outcome.ending, outcome.stdout + &outcome.stderr),
                (Exited(0), String::new())
            );
            assert_eq!(ctx.state_report().cause, "signal");
        }
    });
}

#[test]
fn hold_without_a_folder_only_waits_to_be_stopped() {
    everywhere(|ctx| {
        let boundary = ctx
            .boundary("hold --events events.jsonl --report report.json")
            .start();
        ctx.await_event("started");
        assert_eq!(boundary.stop().ending, Exited(0));
        assert_eq!(ctx.report().cause, "signal");
    });
}

#[test]
fn the_timeout_of_hold_ends_its_commands() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--timeout 5 --grace 1h");
        let client = ctx
            .exec("--report report.json fixture app --exit 7")
            .start_until_ready(&["app"]);
        assert_eq!(client.finish_client().ending, Exited(124));
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.exit_code),
            ("timeout", Some(7))
        );
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        assert_eq!(boundary.finish().ending, Exited(124));
    });
}

#[test]
fn the_timeout_of_hold_is_124_for_hold_and_for_wait() {
    everywhere(|ctx| {
        let boundary = ctx
            .hold_command(&format!("--timeout {}", time_to_start()))
            .start();
        assert_eq!(boundary.finish().ending, Exited(124));
        assert_eq!(ctx.client("wait", "").finish_client().ending, Exited(124));
    });
}

#[test]
fn a_detached_boundary_holds_nothing_of_its_callers() {
    only_where(can_detach, |ctx| {
        let mut extra = ctx.fifo("extra");
        assert_eq!(
            ctx.hold_command("--detach").redirect("5>extra").output(),
            ""
        );
        assert_eq!(std::io::Read::read(&mut extra, &mut [0]).unwrap(), 0);
        assert_eq!(ctx.exec("echo hello").output(), "hello\n");
        ctx.hold_command("--detach")
            .finish_client()
            .assert_refused("already live");
        ctx.client("stop", "").output();
        processes::await_none();
    });
}

#[test]
fn what_cannot_detach_is_refused() {
    everywhere(|ctx| {
        ctx.boundary("hold --detach")
            .finish_client()
            .assert_refused("--state");
        let expected = if ctx.is_init() {
            "PID 1"
        } else {
            "missing/report"
        };
        ctx.hold_command("--detach --report missing/report")
            .finish_client()
            .assert_refused(expected);
        processes::await_none();
    });
}

#[test]
fn run_takes_commands_until_its_own_ends() {
    everywhere(|ctx| {
        let script = format!("touch main.ready; {}; exit 5", until_exists("gate"));
        let boundary = ctx
            .run_sh("--state state --grace 1h", &script)
            .start_until_ready(&["main"]);
        let client = ctx.exec("fixture app --exit 7").start_until_ready(&["app"]);
        let waiter = ctx.client("wait", "").start();
        assert_eq!(ctx.status()["commands"][0]["id"], 0);
        ctx.touch("gate");
        assert_eq!(
            (client.finish_client().ending, waiter.finish_client().ending),
            (Exited(7), Exited(5))
        );
        assert_eq!(boundary.finish().ending, Exited(5));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        for report in [ctx.report(), ctx.state_report()] {
            assert_eq!(
                (report.cause.as_str(), report.exit_code),
                ("exited", Some(5))
            );
        }
    });
}

#[test]
fn stop_ends_a_run_and_its_jobs_with_one_term_each() {
    everywhere(|ctx| {
        let launch =
            ctx.run("--state state --grace 1h fixture --name main app --exit 5 --cleanup-ms 50");
        let boundary = launch.start_until_ready(&["main"]);
        ctx.start_job("", "exec fixture app --cleanup-ms 50");
        ctx.await_ready("app");
        ctx.client("stop", "").output();
        assert_eq!(boundary.finish().ending, Exited(5));
        assert_eq!([ctx.signals("main"), ctx.signals("app")], [[SIGTERM]; 2]);
        assert_eq!(ctx.state_report().cause, "stop_file");
    });
}

#[test]
fn run_with_a_folder_reports_a_command_that_cannot_start() {
    everywhere(|ctx| {
        assert_eq!(
            ctx.run("--state state no-such-program").finish().ending,
            Exited(127)
        );
        assert_eq!(ctx.state_report().cause, "start_failed");
    });
}

/// Starts the client in the container's PID namespace, as an engine's `exec` does.
fn start_in_container<'ctx>(container: &Run, client: Launch<'ctx>) -> Run<'ctx> {
    let namespace_of = |pid: &str| File::open(format!("/proc/{pid}/ns/pid")).unwrap();
    let join = |file: File| {
        move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::ProcessID)).unwrap()
    };
    join(namespace_of(&container.pid().to_string()));
    let client = client.start();
    join(namespace_of("self"));
    client
}

#[test]
fn clients_that_enter_a_container_can_cancel_a_command_and_stop_it() {
    only_where(
        |setting| !can_detach(setting),
        |ctx| {
            let container = ctx.hold("--grace 1h");
            let hung = ctx.exec_sh(
                "--timeout 0.2 --grace 0.1",
                "setsid fixture --name hung app --stubborn & wait",
            );
            assert_eq!(
                (
                    start_in_container(&container, hung).finish_client().ending,
                    fixture_count()
                ),
                (Exited(124), 0)
            );

            let client =
                start_in_container(&container, ctx.exec("fixture app --exit 7 --cleanup-ms 50"));
            ctx.await_ready("app");
            let stop = start_in_container(&container, ctx.client("stop", ""));
            assert_eq!(client.finish_client().ending, Exited(7));
            stop.finish_client().success();
            assert_eq!(container.finish().ending, Exited(0));
            assert_eq!(ctx.signals("app"), [SIGTERM]);
        },
    );
}
