//! Tests `--idle-timeout`, which stops a command that has written nothing for too long.

use std::time::Duration;

use boundary_tests::*;

use crate::numbers;
use crate::runner::{under_run_and_exec, under_run_and_exec_where};

#[test]
fn a_command_that_writes_nothing_times_out() {
    under_run_and_exec(|runner| {
        for options in ["", "--tty", "--heartbeat 10ms"] {
            runner.clear();
            let outcome = runner.run(
                &format!("--idle-timeout 0.2 --grace 1h {options}"),
                "sleep 3600",
            );
            assert_eq!(outcome.ending, Exited(124), "with {options:?}");
            let report = runner.ctx.report();
            assert_eq!(
                (report.cause.as_str(), report.escalated),
                ("idle_timeout", false)
            );
            assert!(report.wall_seconds >= 0.2);
        }
    });
}

#[test]
fn a_command_that_closes_its_output_times_out() {
    under_run_and_exec(|runner| {
        assert_eq!(
            runner
                .run("--idle-timeout 0.2", "exec sleep 3600 >&- 2>&-")
                .ending,
            Exited(124)
        )
    });
}

#[test]
fn output_on_stderr_or_past_the_cap_renews_the_idle_timeout_and_not_the_timeout() {
    under_run_and_exec_where(one_containment, |runner| {
        let outcome = runner.run(
            "--idle-timeout 1.5 --timeout 2 --max-output 2",
            "while echo >&2; do sleep 0.05; done",
        );
        assert_eq!(
            (outcome.ending, runner.ctx.report().cause.as_str()),
            (Exited(124), "timeout")
        );
    });
}

#[test]
fn a_command_that_waits_for_a_slow_reader_is_not_idle() {
    under_run_and_exec_where(one_containment, |runner| {
        // The reader needs 1.6 s for what a pipe holds.
        let (run, mut reader) =
            runner.start_piped("--idle-timeout 1.5 --max-output 16M", "seq 100000");
        reader.read_slowly(20, Duration::from_millis(100));
        assert!(reader.read_all() == numbers(100_000));
        assert_eq!(runner.finish(run).ending, Exited(0));
    });
}
