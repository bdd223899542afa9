//! Tests what becomes of relayed output when its reader is slow, late, stalled or gone.

use std::time::Duration;

use boundary_tests::*;

use crate::runner::{Runner, under_run_and_exec};
use crate::{RELAYS, numbers};

/// This command writes more than the caller's pipe holds, and little enough to end without a
/// reader.
const OVERFILL_PIPE: &str = "seq 20000";

/// Checks that the report counts as dropped every byte that the reader did not receive.
#[track_caller]
fn assert_the_rest_is_counted(runner: &Runner, received: &str) {
    let counts = runner.counts();
    assert!(counts.truncated && counts.dropped_bytes > 0, "{counts:?}");
    assert_eq!(
        Some(received.len() + counts.dropped_bytes),
        counts.stdout_bytes
    );
}

#[test]
fn a_slow_reader_gets_every_byte() {
    under_run_and_exec(|runner| {
        for relay in RELAYS.into_iter().chain(["--max-output 600K"]) {
            let (run, mut reader) = runner.start_piped(relay, "seq 100000");
            reader.read_slowly(100, Duration::from_millis(1));
            assert!(reader.read_all() == numbers(100_000), "with {relay}");
            assert_eq!(
                (runner.finish(run).ending, runner.counts().truncated),
                (Exited(0), false)
            );
        }
    });
}

#[test]
fn after_a_natural_exit_the_reader_may_take_its_time() {
    under_run_and_exec(|runner| {
        let (mut run, reader) =
            runner.start_piped("--idle-timeout 1h --grace 0 --kill-wait 0.1", OVERFILL_PIPE);
        runner.ctx.await_event("tree_empty");
        assert!(
            !run.reaches_eof_within(Duration::from_secs(2)),
            "it gave up on the reader"
        );
        assert!(reader.read_all() == numbers(20_000));
        assert_eq!(
            (runner.finish(run).ending, runner.counts().truncated),
            (Exited(0), false)
        );
    });
}

#[test]
fn a_caller_may_wait_first_and_then_read_what_fits_in_a_pipe() {
    under_run_and_exec(|runner| {
        for relay in RELAYS {
            let (run, reader) =
                runner.start_piped(relay, "for n in $(seq 40); do seq 100; sleep 0.001; done");
            assert_eq!(runner.finish(run).ending, Exited(0));
            assert_eq!(reader.read_all(), numbers(100).repeat(40));
        }
    });
}

#[test]
fn a_stalled_reader_does_not_delay_a_deadline_and_its_loss_is_counted() {
    under_run_and_exec(|runner| {
        let with_timeout = format!("--timeout {} --max-output 1G", time_to_start());
        for relay in ["--idle-timeout 1", &with_timeout] {
            let (run, reader) = runner.start_piped(relay, "yes");
            assert_eq!(runner.finish(run).ending, Exited(124), "with {relay}");
            assert!(!runner.ctx.report().escalated);
            assert_the_rest_is_counted(runner, &reader.read_all());
        }
    });
}

#[test]
fn a_stop_ends_the_wait_for_a_reader_and_keeps_the_status() {
    under_run_and_exec(|runner| {
        let (run, reader) = runner.start_piped(
            "--idle-timeout 1h --grace 1h",
            &format!("{OVERFILL_PIPE}; exit 3"),
        );
        runner.ctx.await_event("tree_empty");
        run.signal(libc::SIGTERM);
        assert_eq!(
            (
                runner.finish(run).ending,
                runner.ctx.report().cause.as_str()
            ),
            (Exited(3), "exited")
        );
        assert_the_rest_is_counted(runner, &reader.read_all());
    });
}

#[test]
fn at_the_deadline_a_finished_commands_output_is_left_in_the_pipe() {
    under_run_and_exec(|runner| {
        let (run, reader) = runner.start_piped("--max-output 16M --timeout 2", OVERFILL_PIPE);
        assert_eq!(
            (runner.finish(run).ending, runner.counts().truncated),
            (Exited(0), false)
        );
        assert!(reader.read_all() == numbers(20_000));
    });
}

#[test]
fn a_command_learns_that_its_reader_has_gone() {
    under_run_and_exec(|runner| {
        for (relay, script, signal) in [
            (RELAYS[0], "exec yes", "PIPE"),
            ("--max-output 1K", "exec yes", "PIPE"),
            ("--tty", "exec sleep 3600", "HUP"),
        ] {
            let (run, reader) = runner.start_piped(relay, script);
            drop(reader);
            runner.finish(run);
            let report = runner.ctx.report();
            assert_eq!(
                (report.signal.as_deref(), report.error),
                (Some(signal), None),
                "with {relay}"
            );
        }
    });
}

#[test]
fn output_that_a_closed_reader_never_got_is_counted() {
    under_run_and_exec(|runner| {
        for relay in RELAYS {
            let (run, reader) = runner.start_piped(
                relay,
                &format!("{OVERFILL_PIPE}; : >written; {}", until_exists("end")),
            );
            runner.ctx.await_file("written");
            drop(reader);
            runner.ctx.touch("end");
            assert_eq!(runner.finish(run).ending, Exited(0));
            let counts = runner.counts();
            assert_eq!(
                (counts.stdout_bytes, counts.truncated),
                (Some(numbers(20_000).len()), true),
                "with {relay}"
            );
            assert!(counts.dropped_bytes > 0, "with {relay}");
        }
    });
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    under_run_and_exec(|runner| {
        let outcome = runner.finish(
            runner
                .sh(RELAYS[1], "echo lost")
                .redirect(">/dev/full")
                .start(),
        );
        assert_eq!(
            (outcome.ending, runner.counts().dropped_bytes),
            (Exited(125), 5)
        );
        assert!(outcome.stderr.contains("No space left"));
    });
}
