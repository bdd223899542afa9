//! Tests that a command inherits the state of the caller of `exec`, and none of the boundary's.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use boundary_tests::*;
use libc::{SIGCHLD, SIGHUP, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2};

/// Starts a boundary whose own caller differs from the clients' callers in all that is compared.
fn hold_from_a_different_caller(ctx: &TestContext) -> Run<'_> {
    let holder = ctx
        .hold_command("")
        .env("OF_HOLD", "1")
        .called_by(&format!("fixture exec --ignore {SIGUSR2} --"));
    let boundary = holder
        .called_by_sh(r#"umask 077; exec "$@" 8>eight"#)
        .start();
    ctx.await_live();
    boundary
}

/// Checks that a command inherits the same state under `exec` as it does directly, and that a line
/// of that state begins with `fact`.
#[track_caller]
fn assert_same_state(ctx: &TestContext, fact: &str, arrange: impl Fn(Launch) -> Launch) {
    let exec = ctx
        .unwrapped("boundary exec --state")
        .args([ctx.path("state")]);
    let state_under = |launch: Launch| {
        ctx.write("app.log", "");
        let launch = launch
            .args(["fixture", "--name"])
            .args([ctx.path("app")])
            .args(["state", "--"]);
        arrange(launch).output();
        let mut state = ctx.log("app");
        // A command never shares its caller's process group.
        state.retain(|line| !line.starts_with("leads-group"));
        state
    };
    let bare = state_under(ctx.unwrapped(""));
    let inside = state_under(exec);
    assert!(
        bare.iter().any(|line| line.starts_with(fact)),
        "the control lacks {fact:?}: {bare:#?}"
    );
    let differences: Vec<_> = bare
        .iter()
        .zip(&inside)
        .filter(|(bare, inside)| bare != inside)
        .collect();
    assert!(bare == inside, "the states differ: {differences:#?}");
}

#[test]
fn arguments_environment_directory_umask_and_signals_are_the_callers() {
    everywhere(|ctx| {
        let boundary = hold_from_a_different_caller(ctx);
        let bytes = OsStr::from_bytes(b"\xff\n=");
        assert_same_state(ctx, r"env RAW=\xff\n=", |launch| {
            launch
                .args(["", "two words", "--grace"])
                .args([bytes])
                .env("RAW", bytes)
                .env("EMPTY", "")
        });
        ctx.touch("else where/file");
        assert_same_state(ctx, "Umask: 0027", |launch| {
            launch.called_by_sh(r#"umask 027; cd else*; exec "$@""#)
        });
        assert_same_state(ctx, "SigBlk: 0000000000004200", |launch| {
            launch.called_by(&format!(
                "fixture exec --block {SIGUSR1},{SIGTERM} --ignore {SIGHUP},{SIGPIPE},{SIGCHLD} --"
            ))
        });
        boundary.stop();
    });
}

#[test]
fn descriptors_are_open_or_closed_as_the_caller_left_them() {
    everywhere(|ctx| {
        let boundary = hold_from_a_different_caller(ctx);
        for redirections in [
            "",
            "3>three 4<three 9>nine",
            "0<&-",
            "1>&-",
            "2>&-",
            "0<&- 1>&- 2>&-",
        ] {
            assert_same_state(ctx, "fd 7 ", |launch| {
                launch.redirect(&format!("7>>seven {redirections}"))
            });
        }
        boundary.stop();
    });
}

#[test]
fn the_streams_are_handed_over_and_not_copied() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.write("input", "in\n");
        let reply = ctx
            .exec_sh("", "cat; test -f /dev/stdin && echo a file >&2")
            .redirect("<input")
            .finish_client();
        assert_eq!(
            (reply.stdout.as_str(), reply.stderr.as_str()),
            ("in\n", "a file\n")
        );

        let mut extra = ctx.fifo("extra");
        let mut client = ctx
            .exec_sh("", "exec fixture app >&- 5>&-")
            .redirect("5>extra")
            .start_until_ready(&["app"]);
        client.await_that("EOF on stdout", |client| client.stdout.at_eof());
        await_that("EOF on descriptor 5", || {
            matches!(extra.read(&mut [0]), Ok(0))
        });
        client.signal(SIGTERM);
        client.finish_client().success();
        boundary.stop();
    });
}

#[test]
fn the_limit_on_open_files_is_the_one_that_the_boundary_was_given() {
    everywhere(|ctx| {
        let boundary = ctx
            .hold_command("")
            .called_by_sh(r#"ulimit -S -n 99; exec "$@""#)
            .start();
        ctx.await_live();
        assert_eq!(ctx.exec_sh("", "ulimit -n").output(), "99\n");
        boundary.stop();
    });
}

/// The kernel gives the arguments and the environment a quarter of the stack, and 128 KiB each.
const STACK_OF_8_MIB: &str = r#"ulimit -S -s 8192; exec "$@""#;

#[test]
fn arguments_and_environment_may_fill_the_kernels_limit() {
    everywhere(|ctx| {
        let boundary = ctx.hold_command("").called_by_sh(STACK_OF_8_MIB).start();
        ctx.await_live();
        let word = vec![0xff; 130_000];
        let word = OsStr::from_bytes(&word);
        let launch = ctx
            .exec_sh("", r#"printf %s "$@" "$A" "$B" | tr -cd '\377' | wc -c"#)
            .args(["sh"]);
        let launch = launch.args([word; 14]).env("A", word).env("B", word);
        assert_eq!(launch.output().trim(), (16 * word.len()).to_string());
        boundary.stop();
    });
}

#[test]
fn more_than_the_kernel_passes_is_refused() {
    everywhere(|ctx| {
        let boundary = ctx
            .hold_command("")
            .called_by_sh(&STACK_OF_8_MIB.replace("8192", "2048"))
            .start();
        ctx.await_live();
        let reply = ctx
            .exec_sh("", "touch ran")
            .args(vec!["x".repeat(100_000); 10])
            .finish_client();
        assert_eq!((reply.ending, ctx.exists("ran")), (Exited(126), false));
        assert!(
            reply.stderr.to_lowercase().contains("argument"),
            "{reply:?}"
        );
        ctx.exec("true").output();
        boundary.stop();
    });
}
