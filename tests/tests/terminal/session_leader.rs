//! Checks `boundary` as the leader of the terminal's session, with no shell above it, as under
//! `docker run -it` or `ssh -t`.

use boundary_tests::pty::{CTRL_C, CTRL_D, CTRL_Z, Pty};
use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};

#[test]
fn each_key_and_resize_is_one_signal() {
    everywhere(|ctx| {
        let pty = Pty::open();
        let run = pty
            .attach(ctx.run("fixture app"))
            .start_until_ready(&["app"]);
        pty.press(CTRL_C);
        ctx.await_signal("app", SIGINT);
        pty.resize(30, 100);
        ctx.await_signal("app", SIGWINCH);
        assert_eq!(run.stop().ending, Exited(0));
        assert_eq!(ctx.signals("app"), [SIGINT, SIGWINCH, SIGTERM]);
    });
}

#[test]
fn ctrl_c_ends_a_command_with_no_handler() {
    everywhere(|ctx| {
        let pty = Pty::open();
        let run = pty.attach(ctx.run("cat")).start();
        processes::await_named("cat");
        pty.press(CTRL_C);
        assert_eq!(run.finish().ending, ctx.death_by(SIGINT));
    });
}

#[test]
fn ctrl_z_does_not_leave_the_command_suspended() {
    everywhere(|ctx| {
        for redirection in ["", ">/dev/null"] {
            let mut pty = Pty::open();
            let command = ctx
                .run_sh("", "exec sed s/ping/pong/ >&2")
                .redirect(redirection);
            let run = pty.attach(command).start();
            processes::await_named("sed");
            for round in 0..5 {
                pty.press(CTRL_Z);
                pty.enter(&format!("ping {round}"));
                pty.expect(&format!("pong {round}"));
            }
            pty.press(CTRL_D);
            assert_eq!(run.finish().ending, Exited(0));
        }
    });
}

#[test]
fn an_interactive_shell_has_job_control() {
    everywhere(|ctx| {
        for shell in ["bash --norc -i", "dash -i"] {
            let mut pty = Pty::open();
            let run = pty
                .attach(ctx.run(shell).env("PS1", "in> ").env("HISTFILE", ""))
                .start();
            pty.expect("in> ");
            pty.enter("cat");
            processes::await_named("cat");
            pty.press(CTRL_Z);
            pty.expect("Stopped");
            pty.enter("fg; exit 5");
            await_that("cat to resume", || {
                processes::named("cat").iter().any(|cat| cat.state == 'S')
            });
            pty.press(CTRL_D);
            assert_eq!(run.finish().ending, Exited(5));
        }
    });
}

#[test]
fn a_hang_up_reaches_the_command() {
    everywhere(|ctx| {
        let pty = Pty::open();
        let command = ctx.run(&format!("fixture app --stop-signal {SIGHUP} --exit 7"));
        let run = pty.attach(command).start_until_ready(&["app"]);
        drop(pty);
        assert_eq!(run.finish().ending, Exited(7));
    });
}
