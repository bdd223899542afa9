//! Checks that typed input reaches whichever process reads the terminal.

use boundary_tests::pty::{CTRL_C, CTRL_Z};
use boundary_tests::*;

use crate::interactive_shell::{
    RUN_PREFIXES, Shell, below_pid_1, in_each_shell, in_each_shell_with,
};
use crate::{await_state, wait_for_file_code};

#[test]
fn a_prompt_works_however_the_streams_are_redirected() {
    let lines = [
        "$RUN ./ask",
        "$RUN ./ask </dev/null >out 2>&1; cat out",
        "echo data | $RUN ./ask | cat",
        r#"answer=$($RUN ./ask); echo "$answer""#,
        r#"answer=$($RUN $RUN ./ask); echo "$answer""#,
        "$RUN sh -c 'stty -echo </dev/tty; ./ask; stty echo </dev/tty' </dev/null",
    ];
    in_each_shell(|shell| {
        for line in lines {
            shell.enter(line);
            shell.answer("secret");
            assert_eq!(shell.await_status(), 0, "{line}");
        }
    });
}

#[test]
fn a_script_and_its_commands_read_in_turn() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.ctx.write(
            "script",
            &format!("./ask; {prefix} ./ask; ./ask; {prefix} ./ask; ./ask"),
        );
        shell.enter("sh script");
        for turn in 0..5 {
            shell.answer(&turn.to_string());
        }
        assert_eq!(shell.await_status(), 0);
    });
}

#[test]
fn a_pager_keeps_the_keyboard() {
    in_each_shell(|shell| {
        shell.enter("$RUN fixture app | { sh -c 'until [ -e app.ready ]; do :; done'; ./ask; }");
        shell.answer("q");
        processes::signal(processes::await_named("fixture"), libc::SIGTERM);
        assert_eq!(shell.await_status(), 0);
        assert_eq!(shell.ctx.log("app"), ["signal 15", "finished"]);
    });
}

#[test]
fn a_pager_gets_the_keyboard_back_after_a_prompt_and_keeps_its_modes() {
    below_pid_1(|ctx| {
        // dash does not notice that a member of a job has been continued.
        let mut shell = Shell::start(ctx, "bash --norc -i");
        ctx.write(
            "pager",
            &format!(
                "read -r line; echo $line; stty -echo </dev/tty; ./ask; {}",
                wait_for_file_code("quit")
            ),
        );
        shell.enter("$RUN sh -c './ask; exec sleep 1000' | sh pager");
        shell.answer("password");
        shell.answer("q");
        processes::signal(processes::await_named("sleep"), libc::SIGKILL);
        await_that("the launcher to exit", || {
            processes::named(processes::LAUNCHER).is_empty()
        });
        assert!(!shell.is_cooked(), "the pager's modes were undone");
        ctx.touch("quit");
        assert_eq!(shell.await_status(), 0);
        shell.exit();
    });
}

#[test]
fn an_interactive_shell_has_job_control() {
    let lines = [
        "$RUN INNER",
        "$RUN $RUN INNER",
        "sh -c '$RUN INNER; exit $?'",
        "$RUN INNER </dev/tty >/dev/null",
    ];
    in_each_shell_with(&["bash --norc -i", "dash -i"], |shell, inner| {
        for line in lines {
            shell.enter(&line.replace("INNER", &format!(r#"env PS1=in\>\  {inner}"#)));
            assert!(!shell.expect("in> ").contains("job control"));
            shell.enter("./ask >&2");
            shell.expect("question?");
            shell.press(CTRL_Z);
            shell.expect("in> ");
            shell.enter("fg");
            shell.enter("inside");
            shell.expect("got inside.");
            shell.expect("in> ");
            shell.enter("./ask");
            shell.expect("question?");
            shell.press(CTRL_C);
            shell.expect("in> ");
            shell.enter("exit 5");
            assert_eq!(shell.await_status(), 5, "{line}");
        }
    });
}

/// With no shell above, as under `ssh -t`, the second launcher cannot suspend itself to wait for
/// its turn.
#[test]
fn two_commands_of_one_script_take_turns() {
    below_pid_1(|ctx| {
        let mut shell = Shell::start(ctx, "dash -i");
        let first = format!(
            "$RUN sh -c './ask; : >first.ready; {}'",
            wait_for_file_code("go")
        );
        ctx.write(
            "script",
            &format!(
                "({}; $RUN ./ask) & {first}; wait; exec dash -i",
                wait_for_file_code("first.ready")
            ),
        );
        shell.enter("set +m; exec sh script");
        shell.answer("one");
        shell.expect("question?");
        await_state("ask", 'T');
        ctx.touch("go");
        shell.enter("two");
        shell.expect("got two.");
        shell.await_prompt();
        shell.exit();
    });
}

/// Under `unshare`, neither the launcher's process group nor the shell's has a number in the new
/// PID namespace.
#[test]
fn a_background_job_in_a_foreign_namespace_leaves_the_terminal_alone() {
    only_where(
        |setting| setting.containment == Containment::Namespace && setting.user == User::Ordinary,
        |ctx| {
            let mut shell = Shell::start(ctx, "dash -i");
            shell.run(
                "unshare --map-root-user --pid --fork --mount-proc boundary run fixture app &",
            );
            ctx.await_ready("app");
            assert_eq!(shell.foreground(), Some(shell.pid()));
            processes::signal(processes::await_named("fixture"), libc::SIGTERM);
            shell.run("wait");
            shell.exit();
        },
    );
}
