//! Tests that the command inherits the same state as it would without `boundary`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use boundary_tests::*;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGTTOU, SIGUSR1};
use rustix::fs::{FlockOperation, fcntl_lock};

use crate::has_a_caller;

/// Checks that a command inherits the same state with and without `boundary`, and that a line of
/// that state begins with each of `facts`. Returns the lines.
#[track_caller]
fn assert_same_state(
    ctx: &TestContext,
    facts: &[&str],
    arrange: impl Fn(Launch) -> Launch,
) -> Vec<String> {
    let state_under = |launch: Launch| {
        ctx.clear();
        let outcome = arrange(launch.args(["fixture", "state", "--"])).finish();
        assert_eq!(outcome.ending, Exited(0));
        ctx.log("app")
    };
    let bare = state_under(ctx.unwrapped(""));
    let wrapped = state_under(ctx.run("--timeout 1h --stop-file stop --"));
    for fact in facts {
        assert!(
            bare.iter().any(|line| line.starts_with(fact)),
            "the control lacks {fact:?}: {bare:#?}"
        );
    }
    for (bare_line, wrapped_line) in bare.iter().zip(&wrapped) {
        assert_eq!(bare_line, wrapped_line);
    }
    assert_eq!(bare, wrapped);
    wrapped
}

#[test]
fn arguments_and_environment_arrive_byte_for_byte() {
    everywhere(|ctx| {
        let bytes = OsStr::from_bytes(b"\xff\n=");
        assert_same_state(
            ctx,
            &[r"arg \xff\n=", r"env RAW=\xff\n=", "cwd /"],
            |launch| {
                let launch = launch
                    .args(["", "two words", "--", "--grace", "*"])
                    .args([bytes]);
                launch
                    .env("RAW", bytes)
                    .env("EMPTY", "")
                    .env("BOUNDARY_GRACE", "3")
            },
        );
    });
}

#[test]
fn umask_and_limits_are_kept() {
    everywhere(|ctx| {
        assert_same_state(ctx, &["Umask: 0027", "Max open files 99 "], |launch| {
            launch.called_by_sh(
                r#"umask 027; ulimit -S -n 99; ulimit -S -c "$(ulimit -H -c)"; exec "$@""#,
            )
        });
    });
}

#[test]
fn descriptors_are_open_or_closed_as_the_caller_left_them() {
    everywhere(|ctx| {
        for redirections in ["", "3>three", "0<&-", "1>&-", "2>&-", "0<&- 1>&- 2>&-"] {
            assert_same_state(ctx, &["fd 7 "], |launch| {
                launch.redirect(&format!("7>>seven {redirections}"))
            });
        }
    });
}

#[test]
fn blocked_and_ignored_signals_are_kept() {
    everywhere(|ctx| {
        assert_same_state(ctx, &["SigBlk: 0000000000014200"], |launch| {
            launch.called_by(&format!(
                "fixture exec --block {SIGUSR1},{SIGTERM},{SIGCHLD} --"
            ))
        });
        assert_stay_ignored(ctx, &[SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGTTOU]);
        // While CHLD is ignored the kernel discards exit statuses, so `boundary` must handle it and
        // ignore it again for the command.
        assert_stay_ignored(ctx, &[SIGCHLD]);
    });
}

/// Checks that the command ignores the signals that its caller ignored. The mask is checked bit by
/// bit, because the suite itself may have been started with other signals ignored.
#[track_caller]
fn assert_stay_ignored(ctx: &TestContext, signals: &[i32]) {
    let numbers: Vec<_> = signals.iter().map(i32::to_string).collect();
    let caller = format!("fixture exec --ignore {} --", numbers.join(","));
    let state = assert_same_state(ctx, &["SigIgn: "], |launch| launch.called_by(&caller));
    let mask = state
        .iter()
        .find_map(|line| line.strip_prefix("SigIgn: "))
        .unwrap();
    let mask = u64::from_str_radix(mask, 16).unwrap();
    for signal in signals {
        assert_ne!(
            mask & (1 << (signal - 1)),
            0,
            "signal {signal} is not ignored"
        );
    }
}

#[test]
fn the_command_leads_its_process_group_exactly_if_it_would_have() {
    everywhere(|ctx| {
        assert_same_state(ctx, &["leads-group false"], |launch| launch);
        assert_same_state(ctx, &["leads-group true"], |launch| {
            launch.called_by("fixture exec --new-group --")
        });
    });
}

#[test]
fn the_standard_streams_pass_through() {
    everywhere(|ctx| {
        ctx.write("input", "in\n");
        let outcome = ctx
            .run_sh("", "cat; echo err >&2")
            .redirect("<input")
            .finish();
        assert_eq!(
            (outcome.stdout.as_str(), outcome.stderr.as_str()),
            ("in\n", "err\n")
        );
    });
}

#[test]
fn the_path_search_skips_what_cannot_be_run() {
    everywhere(|ctx| {
        ctx.write("first/tool", "#!/bin/sh\necho first");
        ctx.write_executable("second/tool", "#!/bin/sh\necho second");
        ctx.write_executable("third/tool", "#!/bin/sh\necho third");
        let outcome = ctx
            .run("-- tool")
            .called_by_sh(r#"PATH=missing:first:second:third:$PATH exec "$@""#)
            .finish();
        assert_eq!(outcome.stdout, "second\n");
    });
}

#[test]
fn a_script_without_an_interpreter_line_is_run_by_the_shell() {
    everywhere(|ctx| {
        ctx.write_executable("script", r#"echo "$0" "$1""#);
        assert_eq!(
            ctx.run("-- ./script word").finish().stdout,
            "./script word\n"
        );
    });
}

#[test]
fn the_reader_sees_eof_when_the_command_closes_a_descriptor() {
    everywhere(|ctx| {
        let mut extra = ctx.fifo("extra");
        let launch = ctx
            .run_sh("", "exec fixture app >&- 5>&-")
            .redirect("5>extra");
        let mut run = launch.start_until_ready(&["app"]);
        run.await_that("EOF on stdout", |run| run.stdout.at_eof());
        await_that("EOF on descriptor 5", || {
            matches!(extra.read(&mut [0]), Ok(0))
        });
        assert_eq!(run.stop().ending, Exited(0));
    });
}

#[test]
fn the_reader_sees_eof_for_descriptors_around_the_end_of_a_small_table() {
    only_where(has_a_caller, |ctx| {
        if !ctx.has_program("bash") {
            return skip("it needs bash");
        }
        for number in [63, 64, 65, 200] {
            ctx.clear();
            let mut extra = ctx.fifo("extra");
            // A fork gets a table just large enough for what is open.
            let close_inherited =
                "for fd in $(ls /proc/$$/fd); do ((fd < 3)) || exec {fd}>&-; done";
            ctx.write(
                "caller",
                &format!(r#"{close_inherited}; "$@" {number}>extra; exit"#),
            );
            let launch = ctx
                .run("--stop-file stop -- bash -c")
                .args([format!("exec fixture app {number}>&-")]);
            let run = launch.called_by("bash caller").start_until_ready(&["app"]);
            await_that("EOF on that descriptor", || {
                matches!(extra.read(&mut [0]), Ok(0))
            });
            ctx.touch("stop");
            assert_eq!(run.finish().ending, Exited(0));
        }
    });
}

#[test]
fn the_writer_sees_a_broken_pipe_when_the_command_closes_stdin() {
    everywhere(|ctx| {
        let reader = ctx.fifo("input");
        let writer = File::create(ctx.path("input")).unwrap();
        let run = ctx
            .run_sh("", "exec fixture app <&-")
            .redirect("<input")
            .start_until_ready(&["app"]);
        drop(reader);
        await_that("a broken pipe", || {
            rustix::io::write(&writer, b".") == Err(rustix::io::Errno::PIPE)
        });
        assert_eq!(run.stop().ending, Exited(0));
    });
}

#[test]
fn kill_zero_reaches_neither_the_caller_nor_the_layers() {
    only_where(has_a_caller, |ctx| {
        for signal in [SIGTERM, libc::SIGKILL] {
            ctx.clear();
            let script = format!("kill -{signal} 0");
            let caller = ctx
                .run_sh("", &script)
                .called_by_sh(r#""$@"; echo "survived $?""#);
            let outcome = caller.called_by("fixture exec --new-group --").finish();
            assert_eq!(outcome.stdout, format!("survived {}\n", 128 + signal));
            assert_eq!(ctx.report().cause, "exited");
        }
    });
}

#[test]
fn a_record_lock_taken_before_exec_is_still_held() {
    everywhere(|ctx| {
        if !ctx.has_program("python3") {
            return skip("python3 is not installed");
        }
        ctx.write(
            "locker.py",
            "import fcntl, os, sys\n\
             fcntl.lockf(9, fcntl.LOCK_EX)\n\
             os.execvp(sys.argv[1], sys.argv[1:])\n",
        );
        let launch = ctx
            .run("-- fixture app")
            .called_by("python3 locker.py")
            .redirect("9>lock");
        let run = launch.start_until_ready(&["app"]);
        // Once a signal has gone through every layer, each has closed what it was going to close.
        run.signal(libc::SIGUSR1);
        ctx.await_signal("app", libc::SIGUSR1);
        let other_holder = File::options().write(true).open(ctx.path("lock")).unwrap();
        assert!(
            fcntl_lock(&other_holder, FlockOperation::NonBlockingLockExclusive).is_err(),
            "the lock was released"
        );
        run.stop();
        fcntl_lock(&other_holder, FlockOperation::NonBlockingLockExclusive).unwrap();
    });
}
