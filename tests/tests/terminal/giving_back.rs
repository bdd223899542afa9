//! A calling script has the terminal again on every way out. Unlike an interactive shell, it cannot take it.

use boundary_tests::processes::{BOUNDARY, LAUNCHER, SUPERVISOR};
use boundary_tests::trace::Unkillable;
use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::shell::{Shell, WRAPPINGS, in_each_shell, in_each_shell_with};
use crate::{SENTINEL, await_sentinels, await_state, until_exists};

const RAW_APP: &str = "sh -c 'stty -echo -icanon </dev/tty; exec fixture app --stubborn'";

fn start_script(shell: &mut Shell, command: &str) {
    shell
        .ctx
        .write("script", &format!("{command}\necho ended=$?.; ./ask"));
    shell.enter("sh script");
}

/// A script learns of the launcher's death no later than the sentinels do, so this one then waits for the file `go`.
fn start_held_script(shell: &mut Shell, wrapped: &str) {
    start_script(
        shell,
        &format!("{wrapped} {RAW_APP}; {}", until_exists("go")),
    );
    shell.ctx.await_ready("app");
    await_sentinels(2);
}

#[track_caller]
fn assert_given_back(shell: &mut Shell, status: i32) {
    shell.expect(&format!("ended={status}."));
    assert!(shell.is_cooked(), "the modes are still the command's");
    shell.answer("mine");
    assert_eq!(shell.await_status(), 0);
}

#[test]
fn after_an_exit_or_a_failed_start() {
    let cases = [
        ("sh -c 'exit 3'", 3),
        ("./missing", 127),
        ("./script", 126),
        ("--cwd missing true", 125),
    ];
    in_each_shell_with(&cases, |shell, (command, status)| {
        start_script(shell, &format!("$RUN {command}"));
        assert_given_back(shell, status);
    });
}

#[test]
fn after_a_timeout() {
    in_each_shell(|shell| {
        start_script(shell, &format!("$RUN --timeout 0.3 --grace 0 {RAW_APP}"));
        assert_given_back(shell, 124);
    });
}

#[test]
fn after_a_signal_to_the_command_or_a_layer() {
    let cases = [
        ("fixture", SIGKILL, 137),
        (LAUNCHER, SIGTERM, 137),
        (SUPERVISOR, SIGKILL, 125),
        (BOUNDARY, SIGKILL, 125),
    ];
    let cases: Vec<_> = WRAPPINGS
        .into_iter()
        .flat_map(|wrapped| cases.map(|case| (wrapped, case)))
        .collect();
    in_each_shell_with(&cases, |shell, (wrapped, (victim, signal, status))| {
        start_script(shell, &format!("BOUNDARY_GRACE=0 {wrapped} {RAW_APP}"));
        shell.ctx.await_ready("app");
        assert!(!shell.is_cooked());
        processes::signal(processes::await_named(victim), signal);
        assert_given_back(shell, status);
    });
}

#[test]
fn after_a_stop_while_a_job_of_an_inner_shell_has_it() {
    in_each_shell(|shell| {
        start_script(shell, "PS1='in> ' $RUN --grace 0 dash -i");
        shell.expect("in> ");
        shell.enter(RAW_APP);
        shell.ctx.await_ready("app");
        let launcher = processes::await_named(LAUNCHER);
        // An outer boundary or systemd sends both.
        processes::signal(launcher, libc::SIGCONT);
        processes::signal(launcher, SIGTERM);
        assert_given_back(shell, 137);
    });
}

#[test]
fn after_the_launcher_is_killed() {
    in_each_shell_with(&WRAPPINGS[..2], |shell, wrapped| {
        start_held_script(shell, wrapped);
        processes::signal(processes::await_named(LAUNCHER), SIGKILL);
        await_sentinels(0);
        shell.ctx.touch("go");
        assert_given_back(shell, 0);
    });
}

/// Our own sweep kills that group if a process in it keeps changing its PID, and may be quicker than a sentinel.
#[test]
fn after_the_launcher_and_the_commands_whole_group_are_killed() {
    in_each_shell(|shell| {
        start_held_script(shell, "$RUN");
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
        await_sentinels(0);
        shell.ctx.touch("go");
        assert_given_back(shell, 0);
    });
}

#[test]
fn after_the_launcher_is_killed_while_it_clears_up() {
    in_each_shell(|shell| {
        start_held_script(shell, "$RUN");
        let (launcher, command) = (
            processes::await_named(LAUNCHER),
            processes::await_named("fixture"),
        );
        let undying = Unkillable::new(command);
        processes::signal(processes::await_named(BOUNDARY), SIGKILL);
        await_sentinels(0);
        processes::signal(launcher, SIGKILL);
        shell.ctx.touch("go");
        assert_given_back(shell, 0);
        drop(undying);
    });
}

/// A warden that stayed could take a finished job of the shell for the command's, and undo that job's modes.
#[test]
fn nothing_stands_by_to_restore_it_while_the_shell_has_it() {
    in_each_shell(|shell| {
        shell.enter("$RUN sh -c ': >app.ready; exec cat'");
        shell.ctx.await_ready("app");
        await_sentinels(2);
        let group = shell.foreground();
        let wardens = || {
            processes::named(SENTINEL)
                .iter()
                .filter(|it| Some(it.group) != group)
                .count()
        };
        shell.suspend();
        assert_eq!(wardens(), 0);
        shell.enter("fg");
        await_that("a new warden", || {
            shell.foreground() == group && wardens() == 1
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
fn a_command_that_outlives_its_script_cannot_take_it_from_the_shell() {
    in_each_shell(|shell| {
        shell.ctx.write(
            "app",
            &format!(": >app.ready; {}; read -r late", until_exists("go")),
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
