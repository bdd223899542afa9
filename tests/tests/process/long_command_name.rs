//! Tests that a command name of more than 64 KiB fails like any other that cannot be run.
//!
//! The error quotes the name, so it is larger than most messages between the layers. It must not be
//! mistaken for the death of a layer.

use boundary_tests::*;

/// Checks for a status and a cause that `env` could give for the same name.
#[track_caller]
fn assert_cannot_start(ending: Ending, stderr: &str, name: &str) {
    let message = stderr.replace(name, "NAME").to_lowercase();
    assert!(
        matches!(ending, Exited(126 | 127)),
        "{ending:?}: {message:.500}"
    );
    let causes = ["too long", "not found", "no such"];
    assert!(
        causes.iter().any(|cause| message.contains(cause)),
        "the cause is missing: {message:.500}"
    );
}

fn long_name() -> String {
    "x".repeat(70_000)
}

fn assert_run_cannot_start(ctx: &TestContext, options: &str) {
    let name = long_name();
    let outcome = ctx.run(options).args(["--", &name]).finish();
    assert_cannot_start(outcome.ending, &outcome.stderr, &name);
    assert_eq!(ctx.report().cause, "start_failed");
}

#[test]
fn run_gives_the_true_cause() {
    everywhere(|ctx| assert_run_cannot_start(ctx, ""));
}

#[test]
fn a_sandboxed_run_gives_the_true_cause() {
    only_where(one_containment, |ctx| {
        assert_run_cannot_start(ctx, "--sandbox --quiet");
    });
}

#[test]
fn exec_gives_the_true_cause_and_the_boundary_lives_on() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let name = long_name();
        let reply = ctx.exec("--").args([&name]).finish_client();
        assert_cannot_start(reply.ending, &reply.stderr, &name);
        assert_eq!(ctx.exec("echo hello").output(), "hello\n");
        assert_eq!(boundary.stop().ending, Exited(0));
    });
}
