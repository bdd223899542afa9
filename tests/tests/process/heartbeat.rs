//! Tests the lines that `--heartbeat` writes while the command runs.

use boundary_tests::*;

#[test]
fn whole_lines_appear_on_stderr_no_faster_than_asked() {
    everywhere(|ctx| {
        let mut run = ctx
            .run("--heartbeat 50ms -- fixture app")
            .start_until_ready(&["app"]);
        run.await_more_stderr_lines(5);
        let outcome = run.stop();
        assert_eq!((outcome.ending, outcome.stdout.as_str()), (Exited(0), ""));
        assert!(outcome.stderr.ends_with('\n'));
        assert!(outcome.stderr.lines().count() as u128 <= outcome.elapsed.as_millis() / 50);
    });
}

#[test]
fn a_pending_beat_does_not_delay_the_exit() {
    everywhere(|ctx| {
        let outcome = ctx.run("--heartbeat 1h -- true").finish();
        assert_eq!((outcome.ending, outcome.stderr.as_str()), (Exited(0), ""));
    });
}
