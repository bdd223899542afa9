//! The command cannot tell that it is wrapped.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use boundary_tests::*;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGTTOU, SIGUSR1};

use crate::has_a_caller;

/// Checks that a command inherits the same with and without `boundary`, and that this includes `facts`.
#[track_caller]
fn assert_same_state(ctx: &TestContext, facts: &[&str], arrange: impl Fn(Launch) -> Launch) {
    let [bare, wrapped] = [
        ctx.unwrapped(""),
        ctx.run("--timeout 1h --stop-file stop --"),
    ]
    .map(|launch| {
        ctx.clear();
        assert_eq!(
            arrange(launch.args(["fixture", "state", "--"]))
                .finish()
                .ending,
            Exited(0)
        );
        ctx.log("app")
    });
    for fact in facts {
        assert!(
            bare.iter().any(|line| line.starts_with(fact)),
            "the control lacks {fact:?}: {bare:#?}"
        );
    }
    let differences: Vec<_> = bare
        .iter()
        .zip(&wrapped)
        .filter(|(bare, wrapped)| bare != wrapped)
        .collect();
    assert!(bare == wrapped, "bare and wrapped differ: {differences:#?}");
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
        for (fact, option) in [
            (
                "SigBlk: 0000000000014200",
                format!("--block {SIGUSR1},{SIGTERM},{SIGCHLD}"),
            ),
            (
                "SigIgn: ",
                format!("--ignore {SIGHUP},{SIGINT},{SIGPIPE},{SIGTERM},{SIGTTOU}"),
            ),
            // While CHLD is ignored the kernel discards exit statuses, so `boundary` must undo it and redo it.
            ("SigIgn: ", format!("--ignore {SIGCHLD}")),
        ] {
            assert_same_state(ctx, &[fact], |launch| {
                launch.called_by(&format!("fixture exec {option} --"))
            });
        }
    });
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
fn that_holds_at_either_side_of_the_end_of_a_small_descriptor_table() {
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
