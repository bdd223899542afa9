//! Tests `--timeout`, and that no other ending is mistaken for a timeout.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::kill_lateness;

#[test]
fn a_timeout_is_124_and_comes_on_time() {
    everywhere(|ctx| {
        let timeout = time_to_start();
        let outcome = ctx
            .run(&format!("--timeout {timeout} --grace 1h -- sleep 3600"))
            .finish();
        assert_eq!(outcome.ending, Exited(124));
        assert!(outcome.elapsed.as_secs_f64() >= timeout);
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated),
            ("timeout", false)
        );
        assert_eq!(report.main_process(), (None, Some("TERM")));

        let last_start = ctx
            .events()
            .iter()
            .rfind(|event| event.event == "started")
            .expect("a start")
            .time;
        assert!(ctx.await_event("signal_sent").time - last_start < timeout + kill_lateness());
    });
}

#[test]
fn a_timeout_is_124_even_when_it_needed_kill() {
    everywhere(|ctx| {
        // TERM is ignored from the start, so there is no instant at which it would work.
        let launch = ctx
            .run(&format!(
                "--timeout {} --grace 0.2 -- sleep 3600",
                time_to_start()
            ))
            .called_by_sh(r#"trap '' TERM; exec "$@""#);
        assert_eq!(launch.finish().ending, Exited(124));
        let report = ctx.report();
        assert_eq!((report.cause.as_str(), report.escalated), ("timeout", true));
        assert_eq!(report.main_process(), (None, Some("KILL")));
    });
}

/// Runs an app that exits with 9 on TERM until its deadline. TERM is blocked from the start, so the
/// app handles it even if the deadline comes before it is ready.
fn time_out_an_app(ctx: &TestContext, options: &str) -> Ending {
    let launch = ctx.run(&format!(
        "--timeout {} --grace 1h {options} -- fixture app --exit 9",
        time_to_start()
    ));
    launch
        .called_by(&format!("fixture exec --block {SIGTERM} --"))
        .finish()
        .ending
}

#[test]
fn a_timeout_is_124_even_when_the_command_handles_it() {
    everywhere(|ctx| {
        assert_eq!(time_out_an_app(ctx, ""), Exited(124));
        assert_eq!(ctx.report().main_process(), (Some(9), None));
    });
}

#[test]
fn preserve_status_gives_the_commands_own_status() {
    everywhere(|ctx| {
        assert_eq!(time_out_an_app(ctx, "--preserve-status"), Exited(9));
        assert_eq!(ctx.report().cause, "timeout");
        let timeout = time_to_start();
        assert_eq!(
            ctx.run(&format!(
                "--timeout {timeout} --preserve-status -- sleep 3600"
            ))
            .finish()
            .ending,
            ctx.death_by(SIGTERM)
        );
    });
}

#[test]
fn exit_124_and_exit_137_are_not_timeouts() {
    everywhere(|ctx| {
        for code in [124, 137] {
            assert_eq!(
                ctx.run_sh("--timeout 1h", &format!("exit {code}"))
                    .finish()
                    .ending,
                Exited(code)
            );
            let report = ctx.report();
            assert_eq!(
                (report.cause.as_str(), report.main_process()),
                ("exited", (Some(code), None))
            );
        }
    });
}

#[test]
fn a_kill_from_elsewhere_is_not_a_timeout() {
    everywhere(|ctx| {
        let run = ctx
            .run("--timeout 1h -- fixture app")
            .start_until_ready(&["app"]);
        processes::signal(processes::await_named("fixture"), SIGKILL);
        assert_eq!(run.finish().ending, ctx.death_by(SIGKILL));
        let report = ctx.report();
        assert_eq!((report.cause.as_str(), report.escalated), ("exited", false));
        assert_eq!(report.main_process(), (None, Some("KILL")));
    });
}

#[test]
fn a_success_just_before_the_deadline_keeps_its_status_and_all_its_output() {
    everywhere(|ctx| {
        let text = "a line of output\n".repeat(20_000);
        ctx.write("text", &text);
        // The leftover makes the clean-up, and only the clean-up, run past the deadline.
        let script = format!(
            "fixture app --stubborn & {}; cat text",
            until_exists("app.ready")
        );
        let timeout = time_to_start();
        let options = format!(
            "--timeout {timeout} --grace 1h --leftover-grace {}",
            timeout + 0.2
        );
        let outcome = ctx.run_sh(&options, &script).finish();
        assert_eq!(outcome.ending, Exited(0));
        assert!(
            outcome.stdout == text,
            "{} of {} bytes arrived",
            outcome.stdout.len(),
            text.len()
        );
        assert!(outcome.elapsed.as_secs_f64() >= timeout);
        assert_eq!(ctx.report().cause, "exited");
    });
}

#[test]
fn an_exit_at_the_deadline_is_either_a_success_or_a_timeout() {
    everywhere(|ctx| {
        ctx.repeat(100, |jitter| {
            let timeout = 0.001 + jitter.delay().as_secs_f64();
            let outcome = ctx
                .run_sh(&format!("--timeout {timeout:.4} --grace 1h"), "echo done")
                .finish();
            match ctx.report().cause.as_str() {
                "exited" => assert_eq!(
                    (outcome.ending, outcome.stdout.as_str()),
                    (Exited(0), "done\n")
                ),
                cause => assert_eq!((outcome.ending, cause), (Exited(124), "timeout")),
            }
        });
    });
}

#[test]
fn a_deadline_that_passes_during_a_stop_does_not_change_its_cause() {
    everywhere(|ctx| {
        let timeout = time_to_start();
        let cleanup_ms = timeout * 1000.0 + 200.0;
        let launch = ctx.run(&format!(
            "--timeout {timeout} --grace 1h -- fixture app --cleanup-ms {cleanup_ms} --exit 5"
        ));
        assert_eq!(launch.start_until_ready(&["app"]).stop().ending, Exited(5));
        assert_eq!(ctx.report().cause, "signal");
    });
}
