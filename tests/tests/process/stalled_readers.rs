//! Tests that a reader which has stalled or gone never delays a deadline.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use boundary_tests::*;

/// Makes a full FIFO called `pipe`, and returns its reading end, which the test holds and never
/// reads.
fn stalled_pipe(ctx: &TestContext) -> File {
    let reader = ctx.fifo("pipe");
    let mut writer = File::options()
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(ctx.path("pipe"))
        .unwrap();
    while writer.write(&[b'\n'; libc::PIPE_BUF]).is_ok() {}
    reader
}

#[test]
fn a_stalled_stdout_does_not_delay_the_deadline() {
    everywhere(|ctx| {
        let _reader = stalled_pipe(ctx);
        assert_eq!(
            ctx.run("--timeout 0.2 -- echo blocked")
                .redirect(">pipe")
                .finish()
                .ending,
            Exited(124)
        );
    });
}

#[test]
fn a_stalled_stderr_does_not_delay_the_deadline() {
    everywhere(|ctx| {
        let _reader = stalled_pipe(ctx);
        let launch =
            ctx.run("-v --heartbeat 10ms --timeout 0.2 --grace 0.1 -- fixture app --stubborn");
        assert_eq!(launch.redirect("2>pipe").finish().ending, Exited(124));
        assert!(ctx.report().wall_seconds < 2.0);
    });
}

#[test]
fn a_stalled_event_log_does_not_delay_the_deadline() {
    everywhere(|ctx| {
        let _reader = stalled_pipe(ctx);
        assert_eq!(
            ctx.run("--events pipe --timeout 0.2 -- sleep 3600")
                .finish()
                .ending,
            Exited(124)
        );
        assert!(ctx.report().wall_seconds < 2.0);
    });
}

#[test]
fn a_stalled_report_reader_does_not_hang_the_run() {
    everywhere(|ctx| {
        let _reader = stalled_pipe(ctx);
        let outcome = ctx
            .run("--report pipe --timeout 0.2 -- sleep 3600")
            .finish();
        assert_eq!(
            outcome.ending,
            Exited(125),
            "a lost report is a failure of boundary's own"
        );
    });
}

#[test]
fn a_reader_that_has_gone_does_not_disturb_the_run() {
    everywhere(|ctx| {
        let reader = ctx.fifo("pipe");
        let launch = ctx.run(
            "-v --heartbeat 10ms --events pipe --grace 1h -- fixture app --cleanup-ms 100 --exit 3",
        );
        let run = launch.redirect("2>pipe").start_until_ready(&["app"]);
        drop(reader);
        assert_eq!(run.stop().ending, Exited(3));
        assert_eq!(ctx.signals("app"), [libc::SIGTERM]);
    });
}
