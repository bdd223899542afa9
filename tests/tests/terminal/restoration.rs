//! Checks that a calling script gets the terminal back however the run ends. Unlike an interactive
//! shell, a script cannot take it back by itself.

use boundary_tests::processes::{BOUNDARY, LAUNCHER, SUPERVISOR};
use boundary_tests::trace::Unkillable;
use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::interactive_shell::{RUN_PREFIXES, Shell, in_each_shell, in_each_shell_with};
use crate::{TERMINAL_HELPER, await_state, await_terminal_helpers, wait_for_file_code};

/// This command changes the terminal's modes and ignores TERM, so it never restores them itself.
const RAW_MODE_APP: &str = "sh -c 'stty -echo -icanon </dev/tty; exec fixture app --stubborn'";

/// Starts a script that runs the command, prints its status and then reads the terminal.
fn start_script(shell: &mut Shell, command: &str) {
    shell
        .ctx
        .write("script", &format!("{command}\necho ended=$?.; ./ask"));
    shell.enter("sh script");
}

/// Starts a script that waits for the file `go` after its command. A script learns of the
/// launcher's death no later than the terminal helpers do, so it would otherwise get ahead of them.
fn start_pausing_script(shell: &mut Shell, prefix: &str) {
    start_script(
        shell,
        &format!("{prefix} {RAW_MODE_APP}; {}", wait_for_file_code("go")),
    );
    shell.ctx.await_ready("app");
    await_terminal_helpers(2);
}

/// Asserts that the command ended with this status, and that the script has the terminal again in
/// its original modes.
#[track_caller]
fn assert_terminal_restored(shell: &mut Shell, status: i32) {
    shell.expect(&format!("ended={status}."));
    assert!(shell.is_cooked(), "the modes are still the command's");
    shell.answer("mine");
    assert_eq!(shell.await_status(), 0);
}

#[test]
fn restored_after_an_exit_or_a_failed_start() {
    let cases = [
        ("sh -c 'exit 3'", 3),
        ("./missing", 127),
        ("./script", 126),
        ("--cwd missing true", 125),
    ];
    in_each_shell_with(&cases, |shell, (command, status)| {
        start_script(shell, &format!("$RUN {command}"));
        assert_terminal_restored(shell, status);
    });
}

#[test]
fn restored_after_a_timeout() {
    in_each_shell(|shell| {
        start_script(
            shell,
            &format!(
                "$RUN --timeout {} --grace 0 {RAW_MODE_APP}",
                time_to_start()
            ),
        );
        assert_terminal_restored(shell, 124);
    });
}

#[test]
fn restored_after_a_signal_to_the_command_or_a_layer() {
    let cases = [
        ("fixture", SIGKILL, 137),
        (LAUNCHER, SIGTERM, 137),
        (SUPERVISOR, SIGKILL, 125),
        (BOUNDARY, SIGKILL, 125),
    ];
    let mut prefixed_cases = Vec::new();
    for prefix in RUN_PREFIXES {
        for case in cases {
            prefixed_cases.push((prefix, case));
        }
    }
    in_each_shell_with(
        &prefixed_cases,
        |shell, (prefix, (victim, signal, status))| {
            start_script(shell, &format!("BOUNDARY_GRACE=0 {prefix} {RAW_MODE_APP}"));
            shell.ctx.await_ready("app");
            assert!(!shell.is_cooked());
            processes::signal(processes::await_named(victim), signal);
            assert_terminal_restored(shell, status);
        },
    );
}

#[test]
fn restored_after_a_stop_while_a_job_of_an_inner_shell_has_the_terminal() {
    in_each_shell(|shell| {
        start_script(shell, "PS1='in> ' $RUN --grace 0 dash -i");
        shell.expect("in> ");
        shell.enter(RAW_MODE_APP);
        shell.ctx.await_ready("app");
        let launcher = processes::await_named(LAUNCHER);
        // An outer boundary or systemd sends both.
        processes::signal(launcher, libc::SIGCONT);
        processes::signal(launcher, SIGTERM);
        assert_terminal_restored(shell, 137);
    });
}

#[test]
fn restored_after_the_launcher_is_killed() {
    in_each_shell_with(&RUN_PREFIXES[..2], |shell, prefix| {
        start_pausing_script(shell, prefix);
        processes::signal(processes::await_named(LAUNCHER), SIGKILL);
        await_terminal_helpers(0);
        shell.ctx.touch("go");
        assert_terminal_restored(shell, 0);
    });
}

/// The sweep of `boundary` itself kills that group if a process in it keeps changing its PID, and
/// it may be quicker than a terminal helper.
#[test]
fn restored_after_the_launcher_and_the_commands_whole_group_are_killed() {
    in_each_shell(|shell| {
        start_pausing_script(shell, "$RUN");
        let launcher = processes::await_named(LAUNCHER);
        processes::signal(launcher, libc::SIGSTOP);
        await_state(LAUNCHER, 'T');
        let group = shell.foreground().expect("the command's group");
        for member in processes::all()
            .iter()
            .filter(|process| process.group == group)
        {
            processes::signal(member.pid, SIGKILL);
        }
        processes::signal(launcher, SIGKILL);
        await_terminal_helpers(0);
        shell.ctx.touch("go");
        assert_terminal_restored(shell, 0);
    });
}

#[test]
fn restored_after_the_launcher_is_killed_while_it_cleans_up() {
    in_each_shell(|shell| {
        start_pausing_script(shell, "$RUN");
        let launcher = processes::await_named(LAUNCHER);
        let command = processes::await_named("fixture");
        let unkillable = Unkillable::new(command);
        processes::signal(processes::await_named(BOUNDARY), SIGKILL);
        await_terminal_helpers(0);
        processes::signal(launcher, SIGKILL);
        shell.ctx.touch("go");
        assert_terminal_restored(shell, 0);
        drop(unkillable);
    });
}

/// If the restoring helper stayed, it could mistake a finished job of the shell for the command,
/// and undo that job's modes.
#[test]
fn no_restoring_helper_runs_while_the_shell_has_the_terminal() {
    in_each_shell(|shell| {
        shell.enter("$RUN sh -c ': >app.ready; exec cat'");
        shell.ctx.await_ready("app");
        await_terminal_helpers(2);
        let group = shell.foreground();
        let restoring_helpers = || {
            processes::named(TERMINAL_HELPER)
                .iter()
                .filter(|it| Some(it.group) != group)
                .count()
        };
        shell.suspend();
        assert_eq!(restoring_helpers(), 0);
        shell.enter("fg");
        await_that("a new restoring helper", || {
            shell.foreground() == group && restoring_helpers() == 1
        });
        processes::signal(processes::await_named(LAUNCHER), SIGTERM);
        assert_eq!(shell.await_status(), 143);
    });
}

#[test]
fn modes_that_a_command_sets_on_purpose_stay() {
    in_each_shell(|shell| {
        start_script(shell, "$RUN stty -echo");
        shell.expect("ended=0.");
        assert!(!shell.is_cooked());
        shell.answer("blind");
        assert_eq!(shell.await_status(), 0);
    });
}

#[test]
fn a_command_that_outlives_its_script_cannot_take_the_terminal_from_the_shell() {
    in_each_shell(|shell| {
        shell.ctx.write(
            "app",
            &format!(": >app.ready; {}; read -r late", wait_for_file_code("go")),
        );
        shell.ctx.write("script", "$RUN --grace 0 bash app; :");
        shell.enter("dash script");
        shell.ctx.await_ready("app");
        processes::signal(
            processes::named("dash").last().expect("the script").pid,
            SIGKILL,
        );
        shell.await_prompt();
        shell.ctx.touch("go");
        await_state("bash", 'T');
        processes::signal(processes::await_named(LAUNCHER), SIGTERM);
        await_that("the launcher to exit", || {
            processes::named(LAUNCHER).is_empty()
        });
        assert_eq!(shell.foreground(), Some(shell.pid()));
    });
}
