//! Tests that the tree still ends when one layer is killed, suspended or frozen, and that runs
//! nest.

use boundary_tests::processes::{BOUNDARY, LAUNCHER, SUPERVISOR};
use boundary_tests::*;
use libc::{SIGKILL, SIGSTOP, SIGTERM};

use crate::{has_a_caller, kill_lateness};

/// Starts a tree that only KILL ends, with one member outside its process group.
fn start_stubborn_tree<'ctx>(ctx: &'ctx TestContext, options: &str) -> Run<'ctx> {
    let script =
        "(fixture app --name daemon --stubborn --new-session &); exec fixture app --stubborn";
    ctx.run_sh(options, script)
        .start_until_ready(&["daemon", "app"])
}

#[test]
fn a_run_has_three_layers_and_no_other_process() {
    everywhere(|ctx| {
        let run = ctx
            .run("--heartbeat 1h --timeout 1h --stop-file stop -- fixture app")
            .start_until_ready(&["app"]);
        // The supervisor forks a short-lived process to create the command's process group, and may
        // not have reaped it yet.
        await_that("the start to be over", || {
            processes::all()
                .iter()
                .filter(|it| it.name == SUPERVISOR)
                .count()
                == 1
        });
        let names: Vec<_> = processes::all()
            .into_iter()
            .map(|process| process.name)
            .collect();
        assert_eq!(names, [LAUNCHER, BOUNDARY, SUPERVISOR, "fixture"]);
        assert_eq!(run.stop().ending, Exited(0));
    });
}

#[test]
fn a_killed_launcher_takes_the_tree_with_it_and_is_reported() {
    everywhere(|ctx| {
        start_stubborn_tree(ctx, "--grace 1h").kill();
        if ctx.is_init() {
            assert!(!ctx.has_report(), "no layer outlives a PID 1");
        } else {
            assert_eq!(ctx.report().cause, "launcher_lost");
        }
    });
}

#[test]
fn a_launcher_killed_during_the_grace_cuts_it_short() {
    everywhere(|ctx| {
        let run = start_stubborn_tree(ctx, "--grace 1h");
        run.signal(SIGTERM);
        ctx.await_signal("daemon", SIGTERM);
        assert_eq!(run.kill().ending, Killed(SIGKILL));
    });
}

#[test]
fn a_killed_inner_layer_takes_the_tree_with_it_and_is_125() {
    everywhere(|ctx| {
        for layer in [SUPERVISOR, BOUNDARY] {
            ctx.clear();
            let run = start_stubborn_tree(ctx, "--grace 1h");
            processes::signal(processes::await_named(layer), SIGKILL);
            let outcome = run.finish();
            assert_eq!(outcome.ending, Exited(125), "with {layer} killed");
            assert_ne!(outcome.stderr, "");
            assert_eq!(ctx.report().cause, "supervisor_lost");
        }
    });
}

#[test]
fn a_stopped_inner_layer_is_continued() {
    everywhere(|ctx| {
        for layer in [SUPERVISOR, BOUNDARY] {
            ctx.clear();
            let run = ctx
                .run("--grace 1h --stop-file stop -- fixture app --exit 4")
                .start_until_ready(&["app"]);
            processes::signal(processes::await_named(layer), SIGSTOP);
            ctx.touch("stop");
            assert_eq!(run.finish().ending, Exited(4), "with {layer} stopped");
            assert_eq!(ctx.report().cause, "stop_file");
        }
    });
}

/// Freezes a layer so that CONT cannot wake it, and checks that a stop still kills the tree on
/// time.
fn stop_with_frozen(ctx: &TestContext, layer: &str) {
    const GRACE: f64 = 0.3;
    let run = start_stubborn_tree(ctx, &format!("--grace {GRACE}"));
    trace::freeze(processes::await_named(layer));
    let requested = monotonic_seconds();
    run.signal(SIGTERM);
    await_that("the tree to die", || processes::named("fixture").is_empty());
    let waited = monotonic_seconds() - requested;
    // Seen from outside, the time includes dying and being noticed.
    assert!(
        (GRACE..GRACE + 2.0 * kill_lateness()).contains(&waited),
        "the tree died after {waited} s"
    );
    // A supervisor that still runs writes the report, and that one stands. Under a launcher that
    // is PID 1 it writes none.
    if layer == BOUNDARY && has_a_caller(ctx.setting) {
        assert_eq!(run.finish().ending, Killed(SIGKILL));
        assert_eq!(ctx.report().cause, "signal");
    } else {
        assert_eq!(run.finish().ending, Exited(125));
        assert_eq!(ctx.report().cause, "supervisor_lost");
    }
}

#[test]
fn a_frozen_supervisor_does_not_keep_the_tree_alive() {
    everywhere(|ctx| stop_with_frozen(ctx, SUPERVISOR));
}

#[test]
fn a_frozen_supervisor_does_not_hide_a_survivor() {
    // As PID 1 the launcher cannot exit before the survivor has.
    only_where(has_a_caller, |ctx| {
        let mut run = ctx
            .run("--grace 0 --kill-wait 0.1 -- fixture app")
            .start_until_ready(&["app"]);
        let unkillable = trace::Unkillable::new(processes::await_named("fixture"));
        trace::freeze(processes::await_named(SUPERVISOR));
        run.signal(SIGTERM);
        run.await_exit();
        drop(unkillable);

        assert_eq!(run.finish_without_parent().ending, Exited(125));
        let report = ctx.report();
        assert_eq!(report.cause, "supervisor_lost");
        assert_eq!(report.survivor_count, 1);
        assert_eq!(report.survivors[0].name, "fixture");
    });
}

#[test]
fn a_frozen_boundary_layer_does_not_keep_the_tree_alive() {
    everywhere(|ctx| stop_with_frozen(ctx, BOUNDARY));
}

#[test]
fn a_frozen_supervisor_does_not_lose_the_deadline() {
    everywhere(|ctx| {
        let run = start_stubborn_tree(ctx, &format!("--timeout {} --grace 0.1", time_to_start()));
        trace::freeze(processes::await_named(SUPERVISOR));
        assert_eq!(run.finish().ending, Exited(125));
    });
}

#[test]
fn a_frozen_supervisor_does_not_outlive_a_killed_launcher() {
    only_where(has_a_caller, |ctx| {
        let run = start_stubborn_tree(ctx, "--grace 1h");
        trace::freeze(processes::await_named(SUPERVISOR));
        run.signal(SIGKILL);
        await_that("every process to die", || {
            processes::all().iter().all(|process| process.state == 'Z')
        });
    });
}

#[test]
fn what_a_layer_above_has_killed_is_not_listed_as_ended_by_term() {
    only_where(has_a_caller, |ctx| {
        let run = start_stubborn_tree(ctx, "--grace 1h");
        run.signal(SIGTERM);
        ctx.await_event("signal_sent");
        let starved = trace::Starved::new(processes::await_named(SUPERVISOR));
        run.signal(SIGKILL);
        await_that("the tree to die", || processes::named("fixture").is_empty());
        drop(starved);
        run.finish_without_parent();
        let report = ctx.report();
        assert!(report.escalated);
        let endings = report.leftover_endings();
        assert!(!endings.is_empty(), "the daemon is not listed");
        for (name, signal) in endings {
            assert_eq!(signal, Some("KILL"), "for {name}");
        }
    });
}

#[test]
fn a_kill_by_the_launcher_keeps_its_cause_while_the_boundary_layer_is_starved() {
    everywhere(|ctx| {
        let run = start_stubborn_tree(ctx, "--grace 0 --stop-file stop");
        let starved = trace::Starved::new(processes::await_named(BOUNDARY));
        ctx.touch("stop");
        ctx.await_event("tree_empty");
        await_that("the supervisor to exit", || {
            processes::named(SUPERVISOR).is_empty()
        });
        drop(starved);
        assert_eq!(run.finish().ending, ctx.death_by(SIGKILL));
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated),
            ("stop_file", true)
        );
    });
}

#[test]
fn an_order_to_kill_a_tree_that_has_ended_is_no_escalation() {
    only_where(has_a_caller, |ctx| {
        let run = ctx
            .run("-- fixture app --exit 4")
            .start_until_ready(&["app"]);
        let starved = trace::Starved::new(processes::await_named(SUPERVISOR));
        processes::signal(processes::await_named("fixture"), SIGTERM);
        await_that("the tree to end", || processes::named("fixture").is_empty());
        run.signal(SIGKILL);
        ctx.await_event("stop_requested");
        drop(starved);
        run.finish_without_parent();
        let report = ctx.report();
        assert_eq!((report.exit_code, report.escalated), (Some(4), false));
    });
}

#[test]
fn a_tree_that_dies_as_the_kill_wait_ends_is_no_unnamed_survivor() {
    only_where(has_a_caller, |ctx| {
        ctx.repeat(30, |_| {
            ctx.clear();
            let run = start_stubborn_tree(ctx, "--grace 0 --kill-wait 0.000001");
            run.signal(SIGTERM);
            run.finish_without_parent();
            let report = ctx.report();
            assert_eq!(report.survivor_count, report.survivors.len());
        });
    });
}

#[test]
fn boundaries_nest() {
    everywhere(|ctx| {
        for inner in ["auto", "subreaper"] {
            ctx.clear();
            let nested =
                format!("boundary run --grace 1h --containment={inner} -- fixture app --exit 6");
            let run = ctx
                .run("--grace 1h --")
                .args(nested.split(' '))
                .start_until_ready(&["app"]);
            assert_eq!(run.stop().ending, Exited(6));
            assert!(ctx.finished("app"));
        }
    });
}

#[test]
fn main_first_spares_a_nested_workload_a_second_term() {
    everywhere(|ctx| {
        let launch = ctx
            .run("--grace 1h --stop-order main-first -- boundary -- fixture app --cleanup-ms 200");
        assert_eq!(launch.start_until_ready(&["app"]).stop().ending, Exited(0));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
    });
}

#[test]
fn an_outer_boundary_does_not_wait_for_an_inner_grace() {
    everywhere(|ctx| {
        let run = ctx
            .run("--grace 0.2 -- boundary run --grace 1h -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        run.stop();
        assert!(ctx.report().escalated);
    });
}
