//! Tests that a run ends when its parent or its launcher died while no layer was running to see it.

use boundary_tests::processes::BOUNDARY;
use boundary_tests::*;
use libc::{SIGSTOP, SIGTERM};

use crate::has_a_caller;

#[test]
fn a_parent_that_is_already_dead_keeps_the_command_from_running() {
    only_where(has_a_caller, |ctx| {
        let parent = ctx.unwrapped("true").start();
        let pid = parent.pid();
        parent.finish();
        let outcome = ctx
            .run(&format!("--stop-with-parent={pid} -- touch ran"))
            .finish();
        assert_eq!(
            (outcome.ending, ctx.exists("ran")),
            (Exited(128 + SIGTERM), false)
        );
        assert_eq!(ctx.report().cause, "parent_died");
    });
}

#[test]
fn a_launcher_killed_while_the_boundary_is_suspended_takes_the_tree_with_it() {
    only_where(has_a_caller, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        // The launcher is suspended first, because it would continue the boundary.
        for pid in [run.pid(), processes::await_named(BOUNDARY)] {
            processes::signal(pid, SIGSTOP);
            await_that("it to stop", || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == pid && it.state == 'T')
            });
        }
        run.kill();
        assert_eq!(ctx.report().cause, "launcher_lost");
    });
}
