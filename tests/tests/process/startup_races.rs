//! Tests requests and faults that come at a random instant of the start-up. No request may be lost,
//! and no process may be left.

use boundary_tests::processes::{BOUNDARY, SUPERVISOR};
use boundary_tests::*;
use libc::{SIGKILL, SIGSTOP, SIGTERM};

use crate::REPEATS;

const SLEEPER: &str = "--grace 1h --stop-file stop -- sleep 3600";

/// Checks that the run ended as by TERM. A stop that comes before the command exists ends the run
/// with 143.
#[track_caller]
fn assert_terminated(outcome: &Outcome) {
    assert!(
        [Killed(SIGTERM), Exited(143)].contains(&outcome.ending),
        "it ended with {:?}",
        outcome.ending
    );
}

#[test]
fn term_is_never_lost() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let run = ctx.run(SLEEPER).start();
            if ctx.is_init() {
                // The kernel drops what comes before the first instruction that could prevent it.
                await_that("PID 1 to listen", || {
                    processes::listens_for(run.pid(), SIGTERM)
                });
            }
            jitter.pause();
            assert_terminated(&run.stop());
            if ctx.has_report() {
                assert_eq!(ctx.report().cause, "signal");
            }
        });
    });
}

#[test]
fn the_stop_file_is_never_missed() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let run = ctx.run(SLEEPER).start();
            jitter.pause();
            ctx.touch("stop");
            assert_terminated(&run.finish());
            assert_eq!(ctx.report().cause, "stop_file");
        });
    });
}

#[test]
fn a_killed_launcher_leaves_nothing() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let run = ctx
                .run_sh("--grace 1h", "trap '' TERM; sleep 3600 & sleep 3600")
                .start();
            jitter.pause();
            assert_eq!(run.kill().ending, Killed(SIGKILL));
            if ctx.has_report() {
                assert_eq!(ctx.report().cause, "launcher_lost");
            }
        });
    });
}

/// Kills a layer soon after it appears, and checks that the run reports the loss.
fn kill_during_startup(ctx: &TestContext, layer: &str, times: usize) {
    ctx.repeat(share_of_rounds(times), |jitter| {
        let run = ctx.run(SLEEPER).start();
        let victim = processes::await_named(layer);
        jitter.pause();
        processes::signal(victim, SIGKILL);
        assert_eq!(run.finish().ending, Exited(125));
        assert_eq!(ctx.report().cause, "supervisor_lost");
    });
}

#[test]
fn a_killed_supervisor_leaves_nothing() {
    everywhere(|ctx| kill_during_startup(ctx, SUPERVISOR, REPEATS));
}

#[test]
fn a_killed_boundary_layer_leaves_nothing() {
    everywhere(|ctx| kill_during_startup(ctx, BOUNDARY, REPEATS / 5));
}

#[test]
fn a_stopped_supervisor_loses_no_request() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let run = ctx.run(SLEEPER).start();
            let supervisor = processes::await_named(SUPERVISOR);
            jitter.pause();
            processes::signal(supervisor, SIGSTOP);
            assert_terminated(&run.stop());
            assert_eq!(ctx.report().cause, "signal");
        });
    });
}

#[test]
fn a_workload_that_keeps_changing_its_pid_is_caught() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let run = ctx
                .run("--grace 1ms --leftovers wait -- fixture hop")
                .start_until_ready(&["app"]);
            jitter.pause();
            run.stop();
            assert_eq!(ctx.log("app"), [""; 0], "it hopped until it gave up");
            assert_eq!(ctx.report().survivor_count, 0);
        });
    });
}

#[test]
fn a_term_that_the_caller_sent_itself_before_exec_is_a_request() {
    everywhere(|ctx| {
        if !ctx.has_program("python3") {
            return skip("it needs python3");
        }
        let caller = "import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
os.execvp(sys.argv[1], sys.argv[1:])";
        ctx.write("caller.py", caller);
        ctx.run("--grace 0 -- sleep 3600")
            .called_by("python3 caller.py")
            .finish();
        assert_eq!(ctx.report().cause, "signal");
    });
}
