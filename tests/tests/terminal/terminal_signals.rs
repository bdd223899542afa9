//! Checks that each signal from the terminal arrives once, and reaches the same processes as it
//! would without `boundary`.

use boundary_tests::pty::{CTRL_BACKSLASH, CTRL_C};
use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};

use crate::interactive_shell::{
    RUN_PREFIXES, Shell, below_pid_1, in_each_shell, in_each_shell_with,
};
use crate::{TERMINAL_HELPER, await_all_in_state, await_state, await_terminal_helpers};

#[test]
fn each_key_and_resize_is_one_signal() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        let ctx = shell.ctx;
        shell.enter(&format!("{prefix} fixture app"));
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
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.enter(&format!(
            "{prefix} --grace 0 fixture app --stop-signal {SIGINT} --cleanup-ms 100 --exit 7"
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
    in_each_shell_with(&RUN_PREFIXES[..3], |shell, prefix| {
        shell.enter(&format!(
            "{} fixture app --exit 7",
            prefix.replacen("$RUN", "$RUN --stop-on INT", 1)
        ));
        shell.ctx.await_ready("app");
        shell.press(CTRL_C);
        assert_eq!(shell.await_status(), 7);
    });
}

/// Presses Ctrl-C while a script's loop runs this command. Returns the script's status, and whether
/// the loop went on to its second round.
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
    await_all_in_state(interpreter, 'S');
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
        for prefix in RUN_PREFIXES {
            let seen = interrupt_loop(shell, interpreter, &format!("{prefix} {command}"));
            assert_eq!(seen, unwrapped, "{interpreter}: {prefix} {command}");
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
        await_terminal_helpers(2);
        let relay = processes::named(TERMINAL_HELPER)
            .into_iter()
            .find(|it| Some(it.group) == shell.foreground());
        processes::signal(relay.expect("the relaying helper").pid, libc::SIGSTOP);
        await_state(TERMINAL_HELPER, 'T');
        shell.press(CTRL_C);
        assert_eq!(
            (shell.await_status(), shell.ctx.exists("went-on")),
            (130, false)
        );
    });
}

#[test]
fn an_int_that_is_not_from_the_keyboard_spares_the_calling_script() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        let app = format!("fixture app --stop-signal {SIGINT}");
        shell.ctx.write(
            "script",
            &format!("{prefix} sh -c 'kill -INT 0'; {prefix} {app}; exit 9"),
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
            "$RUN sh -c './ask >&2; exec fixture app' | \
             $RUN fixture app --name next --stop-signal {SIGINT}"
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
        processes::signal(processes::await_named(processes::LAUNCHER), SIGTERM);
        assert_eq!(shell.await_status(), 0);
        assert_eq!(ctx.signals("app"), [SIGINT, SIGTERM]);
    });
}

#[test]
fn a_hang_up_reaches_the_whole_group() {
    below_pid_1(|ctx| {
        for prefix in RUN_PREFIXES {
            // Unlike bash, dash leaves it to the kernel to tell the job.
            let shell = Shell::start(ctx, "dash -i");
            let app = format!("fixture app --stop-signal {SIGHUP}");
            shell.enter(&format!("{prefix} sh -c 'trap : HUP; {app}; :'"));
            ctx.await_ready("app");
            shell.hang_up();
            assert!(ctx.finished("app"));
        }
    });
}
