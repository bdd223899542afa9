//! Tests `--stop-with-parent`, which begins a stop when the caller dies.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM, SIGUSR1};

use crate::has_a_caller;

/// Checks that the app still runs undisturbed, by having a signal forwarded to it through every
/// layer.
#[track_caller]
fn assert_still_running(ctx: &TestContext) {
    processes::signal(processes::await_named(processes::LAUNCHER), SIGUSR1);
    ctx.await_signal("app", SIGUSR1);
    assert_eq!(ctx.signals("app"), [SIGUSR1]);
}

#[test]
fn the_callers_death_begins_a_graceful_stop() {
    only_where(has_a_caller, |ctx| {
        let launch = ctx.run("--stop-with-parent --grace 1h -- fixture app --cleanup-ms 200");
        launch
            .called_by_sh(r#""$@"; exit"#)
            .start_until_ready(&["app"])
            .kill();
        assert!(ctx.finished("app"));
        assert_eq!(ctx.report().cause, "parent_died");
    });
}

#[test]
fn the_end_of_the_spawning_thread_is_not_the_callers_death() {
    only_where(has_a_caller, |ctx| {
        let launch = ctx.run("--stop-with-parent --grace 1h -- fixture app");
        let caller = launch.called_by("fixture call --name caller --thread-until app.ready --");
        let caller = caller.start_until_ready(&["caller"]);
        let threads = format!("/proc/{}/task", caller.pid());
        await_that("the thread to be gone", || {
            std::fs::read_dir(&threads).unwrap().count() == 1
        });
        assert_still_running(ctx);

        caller.kill();
        assert_eq!(ctx.signals("app"), [SIGUSR1, SIGTERM]);
        assert_eq!(ctx.report().cause, "parent_died");
    });
}

#[test]
fn without_the_option_a_run_outlives_its_caller() {
    only_where(has_a_caller, |ctx| {
        let mut caller = ctx
            .run("-- fixture app")
            .called_by_sh(r#""$@"; exit"#)
            .start_until_ready(&["app"]);
        caller.signal(SIGKILL);
        caller.await_exit();
        assert_still_running(ctx);

        processes::signal(processes::await_named(processes::LAUNCHER), SIGTERM);
        caller.finish_without_parent();
        assert_eq!(ctx.report().cause, "signal");
    });
}
