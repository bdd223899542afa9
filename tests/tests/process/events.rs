//! Tests the event log of `--events` and the timeline of `-v`.

use boundary_tests::*;

const LAYERS: [&str; 3] = ["launcher", "boundary", "supervisor"];

/// Returns the names of the events of one layer, without consecutive repeats.
fn event_names(ctx: &TestContext, layer: &str) -> Vec<String> {
    let mut steps: Vec<_> = ctx
        .events()
        .into_iter()
        .filter(|it| it.layer == layer)
        .map(|it| it.event)
        .collect();
    steps.dedup();
    steps
}

#[test]
fn every_layer_shows_that_it_handled_the_stop_itself() {
    everywhere(|ctx| {
        ctx.run("--grace 1h -- fixture app --exit 3")
            .start_until_ready(&["app"])
            .stop();
        for layer in ["launcher", "boundary"] {
            let mut steps = event_names(ctx, layer);
            // An outer layer may check the tree for itself.
            steps.retain(|step| step != "tree_empty");
            assert_eq!(steps, ["started", "stop_requested", "layer_exited"]);
        }
        assert_eq!(
            event_names(ctx, "supervisor"),
            [
                "started",
                "stop_requested",
                "signal_sent",
                "workload_exited",
                "tree_empty",
                "layer_exited"
            ]
        );
        assert_eq!(
            ctx.await_event("stop_requested").cause.as_deref(),
            Some("signal")
        );
        assert_eq!(
            ctx.await_event("signal_sent").signal.as_deref(),
            Some("TERM")
        );
        assert_eq!(ctx.await_event("workload_exited").exit_code, Some(3));

        let mut exits = Vec::new();
        for event in ctx.events() {
            if event.event == "layer_exited" {
                exits.push(event.layer);
            }
        }
        assert_eq!(
            exits,
            ["supervisor", "boundary", "launcher"],
            "the layers exit from the inside out"
        );
    });
}

#[test]
fn times_are_those_of_the_monotonic_clock() {
    everywhere(|ctx| {
        let before = monotonic_seconds();
        ctx.run("-- fixture app").start_until_ready(&["app"]).stop();
        let after = monotonic_seconds();
        let events = ctx.events();
        assert!(events.iter().all(|event| event.version == 1));
        for layer in LAYERS {
            let times: Vec<_> = events
                .iter()
                .filter(|it| it.layer == layer)
                .map(|it| it.time)
                .collect();
            assert!(!times.is_empty());
            assert!([vec![before], times, vec![after]].concat().is_sorted());
        }
    });
}

#[test]
fn a_killed_layer_does_not_claim_to_have_exited() {
    everywhere(|ctx| {
        let run = ctx.run("-- fixture app").start_until_ready(&["app"]);
        await_that("the supervisor's first event", || {
            !event_names(ctx, "supervisor").is_empty()
        });
        processes::signal(processes::await_named(processes::SUPERVISOR), libc::SIGKILL);
        run.finish();
        assert_eq!(event_names(ctx, "supervisor"), ["started"]);
        assert_eq!(event_names(ctx, "launcher").last().unwrap(), "layer_exited");
    });
}

#[test]
fn the_log_is_appended_to() {
    everywhere(|ctx| {
        for code in [1, 2] {
            ctx.run_sh("", &format!("exit {code}")).finish();
        }
        let exits = ctx
            .events()
            .into_iter()
            .filter(|event| event.event == "workload_exited");
        assert_eq!(
            exits.map(|event| event.exit_code).collect::<Vec<_>>(),
            [Some(1), Some(2)]
        );
    });
}

#[test]
fn verbose_prints_the_steps_of_a_stop_in_order_on_stderr() {
    everywhere(|ctx| {
        let outcome = ctx
            .run("-v --grace 0.1 -- fixture app --stubborn")
            .start_until_ready(&["app"])
            .stop();
        assert_eq!(outcome.stdout, "");
        let mut rest = outcome.stderr.as_str();
        for word in [ctx.setting.containment.name(), "TERM", "KILL"] {
            let Some((_, after)) = rest.split_once(word) else {
                panic!("{word} is missing or out of order");
            };
            rest = after;
        }
    });
}
