//! Tests `--stop-delay`, which lets the command run on for a while after a request to stop.

use boundary_tests::*;
use libc::{SIGHUP, SIGKILL, SIGTERM};

use crate::{kill_lateness, time_to};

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
