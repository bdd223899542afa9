//! Tests the sequence of a stop: the stop signal, the grace period and KILL.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM, SIGUSR1};

use crate::{kill_lateness, time_to};

#[test]
fn a_shell_loop_around_a_long_sleep_stops_at_once() {
    everywhere(|ctx| {
        let run = ctx
            .run_sh("--grace 1h", "while :; do sleep 3600; done")
            .start();
        processes::await_named("sleep");
        assert_eq!(run.stop().ending, ctx.death_by(SIGTERM));
        let report = ctx.report();
        assert_eq!(report.cause, "signal");
        assert!(!report.escalated);
    });
}

#[test]
fn a_handler_that_takes_three_seconds_finishes_and_keeps_its_status() {
    everywhere(|ctx| {
        let run = ctx
            .run("-- fixture app --cleanup-ms 3000 --exit 7")
            .start_until_ready(&["app"]);
        assert_eq!(run.stop().ending, Exited(7));
        assert!(ctx.finished("app"));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        assert!(!ctx.report().escalated);
    });
}

#[test]
fn a_workload_that_ignores_term_is_killed_at_the_end_of_the_grace() {
    everywhere(|ctx| {
        let run = ctx
            .run("--grace 0.7 -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        let outcome = run.stop();
        assert_eq!(outcome.ending, ctx.death_by(SIGKILL));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        assert_killed_after(ctx, 0.7);
        assert_eq!(
            outcome.stderr.is_empty(),
            !ctx.is_init(),
            "only a PID 1 says that it escalated"
        );
    });
}

/// Checks that KILL was sent once `grace` seconds had passed since the request, and not much later.
#[track_caller]
fn assert_killed_after(ctx: &TestContext, grace: f64) {
    assert!(ctx.report().escalated);
    let waited = time_to(ctx, "escalated");
    assert!(
        (grace..grace + kill_lateness()).contains(&waited),
        "KILL came after {waited} s of a grace of {grace} s"
    );
}

/// Stops the run, and checks that the app was left to finish although its shell died of TERM at
/// once.
#[track_caller]
fn assert_app_outlasts_its_shell(ctx: &TestContext, run: Run) {
    assert_eq!(run.stop().ending, ctx.death_by(SIGTERM));
    assert_eq!(ctx.signals("app"), [SIGTERM]);
    assert!(ctx.finished("app"));
    assert!(!ctx.report().escalated);
}

#[test]
fn an_app_behind_a_shell_gets_term_and_its_whole_grace() {
    everywhere(|ctx| {
        // The clean-up is longer than what a leftover would be given.
        let run = ctx
            .run_sh("--grace 1h", "fixture app --cleanup-ms 1500; true")
            .start_until_ready(&["app"]);
        assert_app_outlasts_its_shell(ctx, run);
    });
}

#[test]
fn an_app_in_another_session_gets_term_and_its_whole_grace() {
    everywhere(|ctx| {
        let script = "fixture app --new-session --cleanup-ms 1500; true";
        assert_app_outlasts_its_shell(
            ctx,
            ctx.run_sh("--grace 1h", script).start_until_ready(&["app"]),
        );
    });
}

#[test]
fn a_stopped_app_gets_term_and_its_whole_grace() {
    everywhere(|ctx| {
        // In the shell's process group, the kernel would wake it when the shell's death orphans
        // that group.
        let run = ctx
            .run_sh(
                "--grace 1h",
                "fixture app --new-session --stopped --cleanup-ms 1500; true",
            )
            .start();
        await_that("the app to stop", || {
            processes::named("fixture")
                .iter()
                .any(|app| app.state == 'T')
        });
        assert_app_outlasts_its_shell(ctx, run);
    });
}

#[test]
fn every_process_is_signalled_once_however_often_the_stop_is_requested() {
    everywhere(|ctx| {
        let script = "(fixture app --name orphan --cleanup-until go &)
                      fixture app --name child --cleanup-until go &
                      exec fixture app --name main --cleanup-until main-go";
        let workloads = ["orphan", "child", "main"];
        let run = ctx
            .run_sh("--grace 1h --stop-file stop", script)
            .start_until_ready(&workloads);
        run.signal(SIGTERM);
        for workload in workloads {
            ctx.await_signal(workload, SIGTERM);
        }
        run.signal(SIGTERM);
        ctx.touch("stop");
        // Becoming an orphan must not earn the child a second signal.
        ctx.touch("main-go");
        ctx.await_event("workload_exited");
        ctx.touch("go");

        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(
            workloads.map(|workload| ctx.signals(workload)),
            [[SIGTERM]; 3]
        );
        assert_eq!(ctx.report().cause, "signal");
    });
}

#[test]
fn later_requests_do_not_restart_the_grace() {
    everywhere(|ctx| {
        let run = ctx
            .run("--grace 0.5 -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        await_that("the app to be killed", || {
            run.signal(SIGTERM);
            processes::named("fixture").is_empty()
        });
        assert_eq!(run.finish().ending, ctx.death_by(SIGKILL));
        assert_killed_after(ctx, 0.5);
    });
}

#[test]
fn a_grace_of_zero_kills_at_once() {
    everywhere(|ctx| {
        let run = ctx
            .run("--grace 0 -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        assert_eq!(run.stop().ending, ctx.death_by(SIGKILL));
        assert_killed_after(ctx, 0.0);
    });
}

#[test]
fn the_environment_sets_the_grace_unless_the_flag_does() {
    everywhere(|ctx| {
        for (flag, variable) in [("", "200ms"), ("--grace 200ms", "1h")] {
            ctx.clear();
            let launch = ctx
                .run(&format!("{flag} -- fixture app --stubborn"))
                .env("BOUNDARY_GRACE", variable);
            launch.start_until_ready(&["app"]).stop();
            assert_killed_after(ctx, 0.2);
        }
    });
}

#[test]
fn the_default_grace_is_five_seconds() {
    everywhere(|ctx| {
        ctx.run("-- fixture app --stubborn")
            .start_until_ready(&["app"])
            .stop();
        assert_killed_after(ctx, 5.0);
    });
}

#[test]
fn the_stop_signal_can_be_chosen_by_any_of_its_names() {
    everywhere(|ctx| {
        let number = SIGUSR1.to_string();
        let real_time = libc::SIGRTMIN() + 3;
        for (name, signal) in [
            ("USR1", SIGUSR1),
            ("SIGUSR1", SIGUSR1),
            ("usr1", SIGUSR1),
            (&number, SIGUSR1),
            ("RTMIN+3", real_time),
        ] {
            ctx.clear();
            let launch = ctx.run(&format!(
                "--grace 1h --signal {name} -- fixture app --stop-signal {signal}"
            ));
            assert_eq!(launch.start_until_ready(&["app"]).stop().ending, Exited(0));
            assert_eq!(ctx.signals("app"), [signal]);
        }
    });
}

#[test]
fn main_first_signals_the_rest_once_the_main_process_has_exited() {
    everywhere(|ctx| {
        let script =
            "fixture app --name worker & exec fixture app --name main --cleanup-until go --exit 3";
        let run = ctx
            .run_sh("--grace 1h --stop-order main-first", script)
            .start_until_ready(&["worker", "main"]);
        run.signal(SIGTERM);
        ctx.await_signal("main", SIGTERM);
        // Once a later signal has been forwarded, the first round of the stop is over.
        run.signal(SIGUSR1);
        ctx.await_signal("main", SIGUSR1);
        assert_eq!(ctx.signals("worker"), [0; 0]);

        ctx.touch("go");
        assert_eq!(run.finish().ending, Exited(3));
        assert_eq!(ctx.signals("worker"), [SIGTERM]);
    });
}

#[test]
fn main_first_has_one_grace_for_the_whole_tree() {
    everywhere(|ctx| {
        let script =
            "fixture app --name worker --stubborn & exec fixture app --name main --cleanup-ms 700";
        let run = ctx
            .run_sh("--grace 1.5 --stop-order main-first", script)
            .start_until_ready(&["worker", "main"]);
        assert_eq!(run.stop().ending, Exited(0));
        assert_killed_after(ctx, 1.5);
    });
}

#[test]
fn a_handlers_helper_is_left_alone_until_it_is_an_orphan() {
    everywhere(|ctx| {
        let script = format!(
            "trap '{}; fixture app --name helper & {}; exit 0' TERM; fixture app & wait",
            until_exists("start-helper"),
            until_exists("go")
        );
        let mut run = ctx
            .run_sh("--grace 1h --heartbeat 30ms", &script)
            .start_until_ready(&["app"]);
        run.signal(SIGTERM);
        ctx.await_event("signal_sent");
        ctx.touch("start-helper");
        ctx.await_ready("helper");
        // The heartbeat shows that the supervisor has had many chances to signal it.
        run.await_more_stderr_lines(10);
        assert_eq!(ctx.signals("helper"), [0; 0]);

        ctx.touch("go");
        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(ctx.signals("helper"), [SIGTERM]);
    });
}

#[test]
fn a_helper_is_signalled_when_orphaned_deep_in_the_tree() {
    everywhere(|ctx| {
        // The subshell's exit is reported to the main process, so nothing tells the supervisor of
        // the orphan.
        let script = format!(
            "trap '{}; (fixture app --name helper & {}); {}; exit 0' TERM; fixture app & wait",
            until_exists("start-helper"),
            until_exists("helper.ready"),
            until_exists("helper.log")
        );
        let run = ctx
            .run_sh("--grace 1h", &script)
            .start_until_ready(&["app"]);
        run.signal(SIGTERM);
        ctx.await_event("signal_sent");
        ctx.touch("start-helper");
        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(ctx.signals("helper"), [SIGTERM]);
    });
}

#[test]
fn a_process_that_will_not_die_is_named_and_the_status_is_125() {
    everywhere(|ctx| {
        let mut run = ctx
            .run("--grace 0 --kill-wait 0.3 -- fixture app")
            .start_until_ready(&["app"]);
        let unkillable = trace::Unkillable::new(processes::await_named("fixture"));
        run.signal(SIGTERM);
        if ctx.is_init() {
            // The kernel holds back the exit of a PID 1 until its namespace is empty.
            await_that("the report", || ctx.has_report());
        } else {
            run.await_exit();
        }
        drop(unkillable);

        let outcome = run.finish_without_parent();
        assert_eq!(outcome.ending, Exited(125));
        assert!(outcome.stderr.contains("fixture"));
        let report = ctx.report();
        assert_eq!(
            (report.survivor_count, report.survivors[0].name.as_str()),
            (1, "fixture")
        );
    });
}
