//! Tests what becomes of the processes that the main process leaves behind when it exits by itself.

use boundary_tests::*;
use libc::SIGTERM;

use crate::kill_lateness;

/// Returns a script that leaves an app behind and exits with 3.
fn script_leaving_a_daemon(app_options: &str) -> String {
    format!(
        "fixture app --new-session {app_options} & {}; exit 3",
        until_exists("app.ready")
    )
}

#[test]
fn a_leftover_is_stopped_and_listed() {
    everywhere(|ctx| {
        assert_eq!(
            ctx.run_sh(
                "--grace 1h --leftover-grace 1h",
                &script_leaving_a_daemon("")
            )
            .finish()
            .ending,
            Exited(3)
        );
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        let report = ctx.report();
        assert_eq!((report.cause.as_str(), report.escalated), ("exited", false));
        assert_eq!(report.leftover_endings(), [("fixture", Some("TERM"))]);
    });
}

#[test]
fn a_stubborn_leftover_is_killed_after_the_shorter_of_the_two_graces() {
    everywhere(|ctx| {
        for (options, grace) in [
            ("--grace 1h", 1.0),
            ("--leftover-grace 0.2", 0.2),
            ("--grace 0.2", 0.2),
        ] {
            ctx.clear();
            assert_eq!(
                ctx.run_sh(options, &script_leaving_a_daemon("--stubborn"))
                    .finish()
                    .ending,
                Exited(3)
            );
            assert_eq!(ctx.report().leftover_endings(), [("fixture", Some("KILL"))]);
            let waited =
                ctx.await_event("escalated").time - ctx.await_event("workload_exited").time;
            assert!(
                (grace - 0.05..grace + kill_lateness()).contains(&waited),
                "KILL came after {waited} s"
            );
        }
    });
}

#[test]
fn a_filter_behind_the_command_loses_no_output() {
    everywhere(|ctx| {
        ctx.repeat(40, |_| {
            // This script does in a POSIX shell what `> >(tee log)` does in bash.
            let script = "mkfifo pipe; tee log <pipe & exec >pipe; echo first; echo last";
            assert_eq!(ctx.run_sh("", script).finish().stdout, "first\nlast\n");
            assert_eq!(ctx.read("log"), "first\nlast\n");
        });
    });
}

#[test]
fn a_leftover_that_stays_busy_is_not_waited_for() {
    everywhere(|ctx| {
        let script = format!(
            "fixture burn --cpu-ms 60000 & {}",
            until_exists("app.ready")
        );
        assert_eq!(ctx.run_sh("", &script).finish().ending, Exited(0));
        assert_eq!(ctx.report().leftover_endings(), [("fixture", Some("TERM"))]);
    });
}

#[test]
fn a_leftover_that_keeps_changing_its_pid_is_caught() {
    everywhere(|ctx| {
        assert_eq!(
            ctx.run("--leftover-grace 20ms -- fixture hop")
                .finish()
                .ending,
            Exited(0)
        );
        assert_eq!(ctx.log("app"), [""; 0], "it hopped until it gave up");
    });
}

#[test]
fn the_list_is_capped_and_the_count_is_not() {
    everywhere(|ctx| {
        let script = "i=0; while [ $i -lt 40 ]; do sleep 3600 & i=$((i + 1)); done";
        assert_eq!(ctx.run_sh("", script).finish().ending, Exited(0));
        let report = ctx.report();
        assert_eq!((report.leftovers.len(), report.leftover_count), (32, 40));
    });
}

#[test]
fn wait_lets_a_daemon_run_to_its_own_end() {
    everywhere(|ctx| {
        let mut run = ctx
            .run_sh(
                "--leftovers wait --grace 0 --heartbeat 30ms",
                &script_leaving_a_daemon(""),
            )
            .start();
        ctx.await_event("workload_exited");
        run.await_more_stderr_lines(10);
        assert_eq!(ctx.signals("app"), [0; 0]);

        processes::signal(processes::await_named("fixture"), SIGTERM);
        assert_eq!(run.finish().ending, Exited(3));
        assert!(ctx.finished("app"));
    });
}

#[test]
fn a_stop_while_waiting_gives_the_whole_grace_and_keeps_the_status() {
    everywhere(|ctx| {
        let run = ctx
            .run_sh(
                "--leftovers wait --grace 1h",
                &script_leaving_a_daemon("--cleanup-ms 1300"),
            )
            .start();
        ctx.await_event("workload_exited");
        assert_eq!(run.stop().ending, Exited(3));
        assert!(ctx.finished("app"));
    });
}

#[test]
fn a_deadline_ends_the_wait_and_keeps_the_status() {
    everywhere(|ctx| {
        assert_eq!(
            ctx.run_sh(
                &format!("--leftovers wait --timeout {}", time_to_start()),
                &script_leaving_a_daemon("")
            )
            .finish()
            .ending,
            Exited(3)
        );
        assert_eq!(ctx.signals("app"), [SIGTERM]);
    });
}

#[test]
fn orphans_are_reaped_while_the_command_runs() {
    everywhere(|ctx| {
        let script = "for i in 1 2 3 4 5 6 7 8; do (exit 9 &); done; exec fixture app";
        let run = ctx.run_sh("", script).start_until_ready(&["app"]);
        await_that("the orphans to be reaped", || {
            processes::all().iter().all(|process| process.name != "sh")
        });
        assert_eq!(run.stop().ending, Exited(0));
    });
}
