//! A caller, a command or a layer in a state that it should not be in.

use boundary_tests::pty::Pty;
use boundary_tests::*;
use libc::{SIGCONT, SIGSTOP, SIGTERM};

#[test]
fn exec_from_a_deleted_directory_needs_an_absolute_cwd() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let exec = |options: &str| {
            let words = format!(
                "boundary exec --state {} {options} pwd",
                ctx.path("state").display()
            );
            ctx.unwrapped(&words)
                .called_by_sh(r#"mkdir gone; cd gone; rmdir ../gone; exec "$@""#)
                .finish_client()
        };
        exec("").assert_refused("has been deleted");
        exec("--cwd .").assert_refused("has been deleted");
        assert_eq!(exec("--cwd /").success(), "/\n");
        boundary.stop();
    });
}

#[test]
fn the_survivor_of_an_earlier_command_fails_the_stop() {
    // As PID 1 the launcher cannot exit before the survivor has.
    only_where(crate::can_detach, |ctx| {
        let boundary = ctx.hold("--kill-wait 0.3");
        let mut client = ctx
            .exec("--grace 0 --kill-wait 0.3 fixture app")
            .start_until_ready(&["app"]);
        let undying = trace::Unkillable::new(processes::await_named("fixture"));
        client.signal(SIGTERM);
        assert_eq!(client.await_exit(), Exited(125));
        ctx.client("stop", "")
            .finish_client()
            .assert_refused("fixture");
        assert_eq!(ctx.state_report().survivor_count, 1);
        assert!(!ctx.read("state/events.jsonl").contains("tree_empty"));
        drop(undying);
        assert_eq!(boundary.finish_without_parent().ending, Exited(125));
    });
}

#[test]
fn stop_does_not_wait_for_ever_for_a_suspended_launcher() {
    // No shell suspends a PID 1.
    only_where(crate::can_detach, |ctx| {
        let boundary = ctx.hold("");
        boundary.signal(SIGSTOP);
        for _ in 0..2 {
            let reply = ctx.client("stop", "").finish_client();
            assert!(
                reply.ending == Exited(0) && reply.stderr.contains("suspended"),
                "{reply:?}"
            );
        }
        boundary.signal(SIGCONT);
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

#[test]
fn a_request_that_was_given_up_is_never_run() {
    only_where(crate::can_detach, |ctx| {
        let boundary = ctx.hold("");
        // The launcher first, or it would continue the boundary.
        let layers = [boundary.pid(), processes::await_named(processes::BOUNDARY)];
        for pid in layers {
            processes::signal(pid, SIGSTOP);
            await_that("it to stop", || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == pid && it.state == 'T')
            });
        }
        // The unread request holds the client's pipes.
        let mut client = ctx
            .exec("--timeout 0.1 --grace 0 --events events.jsonl true")
            .start();
        assert_eq!(client.await_exit(), Exited(125));
        assert!(client.stderr.text().contains("was not run"));
        boundary.signal(SIGCONT);
        assert!(client.reaches_eof_within(LIVENESS_LIMIT));
        boundary.stop();
        assert!(ctx.events().iter().all(|event| event.layer == "launcher"));
    });
}

#[test]
fn the_terminal_gets_its_modes_back_only_from_a_command_that_was_cut_short() {
    everywhere(|ctx| {
        let (boundary, pty) = (ctx.hold(""), Pty::open());
        let client = pty
            .attach(ctx.exec_sh("--stop-file cancel", "stty -echo; read line"))
            .start();
        await_that("the echo to be off", || !pty.is_cooked());
        ctx.touch("cancel");
        client.finish_client();
        assert!(pty.is_cooked());
        pty.attach(ctx.exec("stty -echo")).output();
        assert!(!pty.is_cooked());
        boundary.stop();
    });
}

#[test]
fn stop_reaches_a_command_by_its_id_while_it_runs() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx.exec("fixture app").start_until_ready(&["app"]);
        let target = format!("--job {}", ctx.status()["commands"][0]["id"]);
        ctx.client("stop", &target).output();
        client.finish_client().success();
        ctx.client("stop", &target)
            .finish_client()
            .assert_refused("nothing is known");
        boundary.stop();
    });
}
