//! The signals that a terminal sends: each arrives once, and wherever it would have unwrapped.

use boundary_tests::pty::{CTRL_BACKSLASH, CTRL_C};
use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};

use crate::shell::{Shell, WRAPPINGS, in_each_shell, in_each_shell_with, with_a_caller};
use crate::{SENTINEL, await_sentinels, await_state};

fn stop_outermost() {
    processes::signal(processes::await_named(processes::LAUNCHER), SIGTERM);
}

#[test]
fn each_key_and_resize_is_one_signal() {
    in_each_shell_with(&WRAPPINGS, |shell, wrapped| {
        let ctx = shell.ctx;
        shell.enter(&format!("{wrapped} fixture app"));
        ctx.await_ready("app");
        shell.press(CTRL_C);
        ctx.await_signal("app", SIGINT);
        shell.press(CTRL_BACKSLASH);
        ctx.await_signal("app", SIGQUIT);
        shell.resize(30, 100);
        ctx.await_signal("app", SIGWINCH);
        processes::signal(processes::await_named("fixture"), SIGTERM);
        assert_eq!(shell.await_status(), 0);
        assert_eq!(ctx.signals("app"), [SIGINT, SIGQUIT, SIGWINCH, SIGTERM]);
    });
}

#[test]
fn ctrl_c_does_not_cut_a_handler_short() {
    in_each_shell_with(&WRAPPINGS, |shell, wrapped| {
        shell.enter(&format!(
            "{wrapped} --grace 0 fixture app --stop-signal {SIGINT} --cleanup-ms 100 --exit 7"
        ));
        shell.ctx.await_ready("app");
        shell.press(CTRL_C);
        assert_eq!(shell.await_status(), 7);
        assert!(shell.ctx.finished("app"));
        assert_eq!(shell.ctx.signals("app"), [SIGINT]);
    });
}

#[test]
fn ctrl_c_begins_a_stop_if_asked_to() {
    in_each_shell_with(&WRAPPINGS[..3], |shell, wrapped| {
        shell.enter(&format!(
            "{} fixture app --exit 7",
            wrapped.replacen("$RUN", "$RUN --stop-on INT", 1)
        ));
        shell.ctx.await_ready("app");
        shell.press(CTRL_C);
        assert_eq!(shell.await_status(), 7);
    });
}

/// How a script ends, and whether it went on, after Ctrl-C during this command.
fn interrupt_loop(shell: &mut Shell, interpreter: &str, command: &str) -> (i32, bool) {
    let ctx = shell.ctx;
    ctx.clear();
    ctx.write(
        "loop",
        &format!("for round in 1 2; do [ $round = 2 ] && exec touch went-on; {command}; done"),
    );
    shell.enter(&format!("{interpreter} loop"));
    ctx.await_ready("app");
    // What bash does with an INT depends on whether it has begun to wait.
    await_that("the script to wait", || {
        processes::named(interpreter)
            .iter()
            .all(|it| it.state == 'S')
    });
    shell.press(CTRL_C);
    (shell.await_status(), ctx.exists("went-on"))
}

#[test]
fn ctrl_c_ends_a_calling_loop_as_it_would_unwrapped() {
    let dies = "sh -c ': >app.ready; while :; do :; done'";
    let handles = &format!("fixture app --stop-signal {SIGINT}");
    // bash goes on after a command that has handled the INT, and dash does not.
    let cases = [
        ("bash", dies, false),
        ("dash", dies, false),
        ("bash", handles, true),
        ("dash", handles, false),
    ];
    in_each_shell_with(&cases, |shell, (interpreter, command, goes_on)| {
        let unwrapped = interrupt_loop(shell, interpreter, command);
        assert_eq!(unwrapped.1, goes_on);
        for wrapped in WRAPPINGS {
            let seen = interrupt_loop(shell, interpreter, &format!("{wrapped} {command}"));
            assert_eq!(seen, unwrapped, "{interpreter}: {wrapped} {command}");
        }
    });
}

/// The process that passes the INT on is in the command's group, and may be slower than the sweep.
#[test]
fn ctrl_c_reaches_a_script_although_the_commands_group_holds_a_zombie() {
    in_each_shell(|shell| {
        shell.ctx.write(
            "leftover",
            "trap '' INT TERM; sleep 1000 & exec tail -f /dev/null",
        );
        shell.ctx.write(
            "script",
            "$RUN --grace 0 sh -c 'sh leftover & exec cat'; touch went-on",
        );
        shell.enter("dash script");
        processes::await_named("cat");
        processes::await_named("tail");
        processes::signal(processes::await_named("sleep"), libc::SIGKILL);
        await_that("the zombie", || {
            processes::all().iter().any(|it| it.state == 'Z')
        });
        await_sentinels(2);
        let messenger = processes::named(SENTINEL)
            .into_iter()
            .find(|it| Some(it.group) == shell.foreground());
        processes::signal(messenger.expect("the messenger").pid, libc::SIGSTOP);
        await_state(SENTINEL, 'T');
        shell.press(CTRL_C);
        assert_eq!(
            (shell.await_status(), shell.ctx.exists("went-on")),
            (130, false)
        );
    });
}

#[test]
fn an_int_that_is_not_from_the_keyboard_spares_the_calling_script() {
    in_each_shell_with(&WRAPPINGS, |shell, wrapped| {
        let app = format!("fixture app --stop-signal {SIGINT}");
        shell.ctx.write(
            "script",
            &format!("{wrapped} sh -c 'kill -INT 0'; {wrapped} {app}; exit 9"),
        );
        shell.enter("dash script");
        shell.ctx.await_ready("app");
        processes::signal(processes::await_named(processes::LAUNCHER), SIGINT);
        assert_eq!(shell.await_status(), 9);
    });
}

#[test]
fn ctrl_c_reaches_the_rest_of_the_pipeline() {
    in_each_shell(|shell| {
        let ctx = shell.ctx;
        shell.enter(&format!(
            "$RUN sh -c './ask >&2; exec fixture app' | $RUN fixture app --name next --stop-signal {SIGINT}"
        ));
        shell.answer("yes");
        ctx.await_ready("app");
        ctx.await_ready("next");
        shell.press(CTRL_C);
        ctx.await_signal("app", SIGINT);
        await_that("the next command to finish", || ctx.finished("next"));
        await_that("its launcher to exit", || {
            processes::named(processes::LAUNCHER).len() == 1
        });
        stop_outermost();
        assert_eq!(shell.await_status(), 0);
        assert_eq!(ctx.signals("app"), [SIGINT, SIGTERM]);
    });
}

#[test]
fn a_hang_up_reaches_the_whole_group() {
    with_a_caller(|ctx| {
        for wrapped in WRAPPINGS {
            // Unlike bash, dash leaves it to the kernel to tell the job.
            let shell = Shell::start(ctx, "dash -i");
            let app = format!("fixture app --stop-signal {SIGHUP}");
            shell.enter(&format!("{wrapped} sh -c 'trap : HUP; {app}; :'"));
            ctx.await_ready("app");
            shell.hang_up();
            assert!(ctx.finished("app"));
        }
    });
}
