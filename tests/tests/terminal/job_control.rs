//! Checks that the caller's shell can treat the launcher and its command as one job.

use boundary_tests::*;

use crate::interactive_shell::{RUN_PREFIXES, in_each_shell, in_each_shell_with};
use crate::{await_all_in_state, await_state, wait_for_file_code};

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.enter(&format!("{prefix} sed s/ping/pong/ /dev/tty"));
        for round in 0..3 {
            shell.enter(&format!("ping {round}"));
            shell.expect(&format!("pong {round}"));
            shell.suspend();
            await_state("sed", 'T');
            shell.enter("fg");
            await_state("sed", 'S');
        }
        shell.press(pty::CTRL_D);
        assert_eq!(shell.await_status(), 0);
    });
}

#[test]
fn ctrl_z_suspends_a_calling_script_too() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell
            .ctx
            .write("script", &format!("{prefix} sh -c './ask; ./ask'; ./ask"));
        shell.enter("bash script");
        shell.answer("zero");
        shell.expect("question?");
        shell.suspend();
        await_state("ask", 'T');
        shell.enter("fg");
        shell.enter("one");
        shell.expect("got one.");
        shell.answer("two");
        assert_eq!(shell.await_status(), 0);
    });
}

#[test]
fn ctrl_z_suspends_a_script_whose_command_has_not_asked_for_the_terminal() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell
            .ctx
            .write("script", &format!("{prefix} bash -c 'sleep 1000; :'; :"));
        shell.enter("bash script");
        await_state("sleep", 'S');
        shell.suspend();
        await_state("sleep", 'T');
        await_all_in_state(processes::LAUNCHER, 'T');
        shell.enter("fg");
        await_state("sleep", 'S');
        await_all_in_state("bash", 'S');
        shell.press(pty::CTRL_C);
        assert_eq!(shell.await_status(), 130);
    });
}

#[test]
fn bg_resumes_the_job_and_the_shell_keeps_the_terminal() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.enter(&format!("{prefix} sleep 1000"));
        await_state("sleep", 'S');
        shell.suspend();
        await_state("sleep", 'T');
        shell.run("bg");
        await_state("sleep", 'S');
        assert_eq!(shell.foreground(), Some(shell.pid()));
        processes::signal(processes::await_named("sleep"), libc::SIGKILL);
        await_that("the job to end", || {
            processes::named(processes::LAUNCHER).is_empty()
        });
        assert_eq!(shell.foreground(), Some(shell.pid()));
    });
}

#[test]
fn a_background_job_that_reads_stops_until_fg() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.run(&format!("{prefix} ./ask &"));
        shell.await_stopped_job();
        shell.enter("fg");
        shell.enter("late");
        shell.expect("got late.");
        assert_eq!(shell.await_status(), 0);
    });
}

/// bash sends no CONT to a job that is running, so nothing tells the launcher that it is now in the
/// foreground.
#[test]
fn a_running_job_that_was_brought_forward_can_read() {
    in_each_shell_with(&RUN_PREFIXES, |shell, prefix| {
        shell.run(&format!(
            "{prefix} sh -c ': >app.ready; {}; ./ask' &",
            wait_for_file_code("go")
        ));
        shell.ctx.await_ready("app");
        shell.enter("fg");
        await_that("the shell to give up the foreground", || {
            shell.foreground() != Some(shell.pid())
        });
        shell.ctx.touch("go");
        shell.answer("now");
        assert_eq!(shell.await_status(), 0);
    });
}

#[test]
fn a_suspended_job_can_be_stopped() {
    in_each_shell(|shell| {
        shell.enter("$RUN --grace 1h --report report.json ./ask");
        shell.expect("question?");
        shell.suspend();
        shell.run("kill %1; kill -CONT %1");
        await_that("the job to end", || {
            processes::named(processes::LAUNCHER).is_empty()
        });
        assert_eq!(shell.ctx.report().cause, "signal");
        shell.run("jobs");
    });
}
