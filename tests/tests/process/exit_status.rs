//! Tests that the exit status tells how the command ended, or why it could not start.

use boundary_tests::*;
use libc::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM};
use rustix::process::{Resource, getrlimit};

#[test]
fn the_commands_own_code_is_passed_on_without_a_message() {
    everywhere(|ctx| {
        for code in [0, 1, 42, 125, 126, 127, 143, 255] {
            let outcome = ctx.run_sh("", &format!("exit {code}")).finish();
            assert_eq!(
                (outcome.ending, outcome.stdout + &outcome.stderr),
                (Exited(code), String::new())
            );
            let report = ctx.report();
            assert_eq!(
                (report.cause.as_str(), report.exit_status),
                ("exited", code)
            );
        }
    });
}

#[test]
fn death_by_a_signal_is_mirrored() {
    everywhere(|ctx| {
        for signal in [
            SIGHUP,
            SIGINT,
            SIGKILL,
            SIGSEGV,
            SIGPIPE,
            SIGTERM,
            libc::SIGRTMIN() + 3,
        ] {
            ctx.clear();
            assert_eq!(
                ctx.run_sh("", &format!("kill -{signal} $$"))
                    .finish()
                    .ending,
                ctx.death_by(signal)
            );
            let report = ctx.report();
            assert_eq!((report.cause.as_str(), report.exit_code), ("exited", None));
            assert_eq!(report.exit_status, 128 + signal);
        }
    });
}

#[test]
fn mirroring_a_crash_dumps_no_core() {
    if getrlimit(Resource::Core).maximum == Some(0) {
        return skip("the hard limit on core files is 0");
    }
    everywhere(|ctx| {
        let launch = ctx.run_sh("", "ulimit -c 0; kill -ABRT $$");
        let outcome = launch
            .called_by_sh(r#"ulimit -c "$(ulimit -H -c)"; exec "$@""#)
            .finish();
        assert_eq!(outcome.ending, ctx.death_by(SIGABRT));
        assert!(!outcome.dumped_core);
    });
}

/// Checks that the command never starts, and that the message contains `expected`.
#[track_caller]
fn assert_fails_to_start(ctx: &TestContext, command: &str, status: i32, expected: &str) {
    // The report of an earlier call must not pass for that of this one.
    ctx.write("report.json", "");
    let outcome = ctx.run("--").args([command]).finish();
    assert_eq!(
        (outcome.ending, outcome.stdout.as_str()),
        (Exited(status), "")
    );
    assert!(outcome.stderr.contains(expected));
    let report = ctx.report();
    assert_eq!(
        (report.cause.as_str(), report.main_process()),
        ("start_failed", (None, None))
    );
    assert!(report.error.is_some());
}

#[test]
fn a_command_that_is_not_found_is_127() {
    everywhere(|ctx| {
        assert_fails_to_start(ctx, "no-such-command", 127, "no-such-command");
        assert_fails_to_start(ctx, "./no/such/path", 127, "./no/such/path");
        assert_fails_to_start(ctx, "", 127, "no such command");
    });
}

#[test]
fn a_command_that_cannot_be_run_is_126() {
    everywhere(|ctx| {
        ctx.write("folder/plain", "echo ran");
        assert_fails_to_start(ctx, "./folder/plain", 126, "./folder/plain");
        assert_fails_to_start(ctx, "./folder", 126, "./folder");
    });
}

#[test]
fn a_missing_interpreter_is_126_and_is_named() {
    everywhere(|ctx| {
        ctx.write_executable("script", "#!/no/such/interpreter -x\n");
        assert_fails_to_start(ctx, "./script", 126, "/no/such/interpreter");
    });
}
