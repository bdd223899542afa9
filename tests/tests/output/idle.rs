//! `--idle-timeout`.

use std::time::Duration;

use boundary_tests::*;

use crate::door::{through_both, through_both_where};
use crate::numbers;

#[test]
fn silence_is_a_deadline() {
    through_both(|door| {
        for options in ["", "--tty", "--heartbeat 10ms"] {
            let outcome = door.run(
                &format!("--idle-timeout 0.2 --grace 1h {options}"),
                "sleep 3600",
            );
            assert_eq!(outcome.ending, Exited(124), "with {options:?}");
            let report = door.ctx.report();
            assert_eq!(
                (report.cause.as_str(), report.escalated),
                ("idle_timeout", false)
            );
            assert!(report.wall_seconds >= 0.2);
        }
    });
}

#[test]
fn closing_the_output_is_silence_too() {
    through_both(|door| {
        assert_eq!(
            door.run("--idle-timeout 0.2", "exec sleep 3600 >&- 2>&-")
                .ending,
            Exited(124)
        )
    });
}

#[test]
fn output_on_stderr_or_past_the_cap_renews_it_and_not_the_timeout() {
    through_both_where(one_containment, |door| {
        let outcome = door.run(
            "--idle-timeout 1.5 --timeout 2 --max-output 2",
            "while echo >&2; do sleep 0.05; done",
        );
        assert_eq!(
            (outcome.ending, door.ctx.report().cause.as_str()),
            (Exited(124), "timeout")
        );
    });
}

#[test]
fn a_command_that_waits_for_a_slow_reader_is_not_idle() {
    through_both_where(one_containment, |door| {
        // The reader needs 1.6 s for what a pipe holds.
        let (run, mut reader) =
            door.start_piped("--idle-timeout 1.5 --max-output 16M", "seq 100000");
        reader.dawdle(20, Duration::from_millis(100));
        assert!(reader.read_all() == numbers(100_000));
        assert_eq!(door.finish(run).ending, Exited(0));
    });
}
