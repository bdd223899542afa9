//! Readers that are slow, late, stalled or gone.

use std::time::Duration;

use boundary_tests::*;

use crate::door::{Door, through_both};
use crate::{RELAYS, numbers, until_exists};

/// Writes more than the caller's pipe holds, and little enough to end without a reader.
const OVERFLOW: &str = "seq 20000";

#[track_caller]
fn assert_the_rest_is_counted(door: &Door, received: &str) {
    let counts = door.counts();
    assert!(counts.truncated && counts.dropped_bytes > 0, "{counts:?}");
    assert_eq!(
        Some(received.len() + counts.dropped_bytes),
        counts.stdout_bytes
    );
}

#[test]
fn a_slow_reader_gets_every_byte() {
    through_both(|door| {
        for relay in RELAYS.into_iter().chain(["--max-output 600K"]) {
            let (run, mut reader) = door.start_piped(relay, "seq 100000");
            reader.dawdle(100, Duration::from_millis(1));
            assert!(reader.read_all() == numbers(100_000), "with {relay}");
            assert_eq!(
                (door.finish(run).ending, door.counts().truncated),
                (Exited(0), false)
            );
        }
    });
}

#[test]
fn after_a_natural_exit_the_reader_may_take_its_time() {
    through_both(|door| {
        let (mut run, reader) =
            door.start_piped("--idle-timeout 1h --grace 0 --kill-wait 0.1", OVERFLOW);
        door.ctx.await_event("tree_empty");
        assert!(
            !run.reaches_eof_within(Duration::from_secs(2)),
            "it gave up on the reader"
        );
        assert!(reader.read_all() == numbers(20_000));
        assert_eq!(
            (door.finish(run).ending, door.counts().truncated),
            (Exited(0), false)
        );
    });
}

#[test]
fn a_caller_may_wait_first_and_then_read_what_fits_in_a_pipe() {
    through_both(|door| {
        for relay in RELAYS {
            let (run, reader) =
                door.start_piped(relay, "for n in $(seq 40); do seq 100; sleep 0.001; done");
            assert_eq!(door.finish(run).ending, Exited(0));
            assert_eq!(reader.read_all(), numbers(100).repeat(40));
        }
    });
}

#[test]
fn a_stalled_reader_does_not_delay_a_deadline_and_its_loss_is_counted() {
    through_both(|door| {
        for relay in ["--idle-timeout 1", "--timeout 1 --max-output 1G"] {
            let (run, reader) = door.start_piped(relay, "yes");
            assert_eq!(door.finish(run).ending, Exited(124), "with {relay}");
            assert!(!door.ctx.report().escalated);
            assert_the_rest_is_counted(door, &reader.read_all());
        }
    });
}

#[test]
fn a_stop_ends_the_wait_for_a_reader_and_keeps_the_status() {
    through_both(|door| {
        let (run, reader) = door.start_piped(
            "--idle-timeout 1h --grace 1h",
            &format!("{OVERFLOW}; exit 3"),
        );
        door.ctx.await_event("tree_empty");
        run.signal(libc::SIGTERM);
        assert_eq!(
            (door.finish(run).ending, door.ctx.report().cause.as_str()),
            (Exited(3), "exited")
        );
        assert_the_rest_is_counted(door, &reader.read_all());
    });
}

#[test]
fn at_the_deadline_a_finished_commands_output_is_left_in_the_pipe() {
    through_both(|door| {
        let (run, reader) = door.start_piped("--max-output 16M --timeout 2", OVERFLOW);
        assert_eq!(
            (door.finish(run).ending, door.counts().truncated),
            (Exited(0), false)
        );
        assert!(reader.read_all() == numbers(20_000));
    });
}

#[test]
fn a_command_learns_that_its_reader_has_gone() {
    through_both(|door| {
        for (relay, signal) in [
            (RELAYS[0], "PIPE"),
            ("--max-output 1K", "PIPE"),
            ("--tty", "HUP"),
        ] {
            let script = if relay == "--tty" {
                "exec sleep 3600"
            } else {
                "exec yes"
            };
            let (run, reader) = door.start_piped(relay, script);
            drop(reader);
            door.finish(run);
            let report = door.ctx.report();
            assert_eq!(
                (report.signal.as_deref(), report.error),
                (Some(signal), None),
                "with {relay}"
            );
        }
    });
}

#[test]
fn what_a_reader_leaves_behind_is_counted() {
    through_both(|door| {
        for relay in RELAYS {
            let (run, reader) = door.start_piped(
                relay,
                &format!("{OVERFLOW}; : >written; {}", until_exists("end")),
            );
            door.ctx.await_file("written");
            drop(reader);
            door.ctx.touch("end");
            assert_eq!(door.finish(run).ending, Exited(0));
            let counts = door.counts();
            assert_eq!(
                (counts.stdout_bytes, counts.truncated),
                (Some(numbers(20_000).len()), true),
                "with {relay}"
            );
        }
    });
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    through_both(|door| {
        let outcome = door.finish(
            door.sh(RELAYS[1], "echo lost")
                .redirect(">/dev/full")
                .start(),
        );
        assert_eq!(
            (outcome.ending, door.counts().dropped_bytes),
            (Exited(125), 5)
        );
        assert!(outcome.stderr.contains("No space left"));
    });
}
