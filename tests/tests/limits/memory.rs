//! Checks that `--memory` counts the whole tree's memory, and stops the tree at the limit.

use boundary_tests::*;

use crate::cgroup_setup::CgroupSetup;
use crate::{SANDBOX_OPTIONS, one_setting, reported_mechanism};

#[track_caller]
fn assert_stopped_for_memory(ctx: &TestContext, setup: &CgroupSetup, outcome: &Outcome) {
    assert_eq!(outcome.ending, Exited(137));
    let report = ctx.report();
    assert_eq!(
        (report.cause.as_str(), report.error),
        ("memory_limit", None)
    );
    assert_eq!(
        reported_mechanism(ctx, "memory"),
        setup.expected_usage_mechanism()
    );
}

#[test]
fn exceeding_the_limit_ends_with_137_and_every_layer_survives() {
    everywhere(|ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--memory 16M --grace 1h -- fixture hog --mib 24")
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
        let exits = ctx
            .events()
            .into_iter()
            .filter(|event| event.event == "layer_exited");
        assert_eq!(
            exits.map(|event| event.layer).collect::<Vec<_>>(),
            ["supervisor", "boundary", "launcher"]
        );
    });
}

#[test]
fn the_trees_memory_is_added_up_and_the_rest_of_it_stops_cleanly() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let script = "(until [ -e app.ready ]; do sleep 0.05; done
                       for n in 1 2 3; do fixture hog --name hog --mib 8 & done) &
                      exec fixture app";
        let outcome = setup.run_sh("--memory 20M --grace 1h", script).finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
        assert_eq!(ctx.report().exit_code, Some(0));
    });
}

#[test]
fn a_command_that_ignores_the_stop_gets_no_grace_to_grow_in() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let script = "trap '' TERM; exec fixture hog --mib 32";
        let outcome = setup.run_sh("--memory 8M --grace 1h", script).finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
    });
}

#[test]
fn shared_pages_count_once() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        // The same samples enforce both limits, so reaching the second shows that the first was
        // looked at.
        setup
            .run("--memory 20M --cpu-time 2 -- fixture hog --mib 15 --share --spin")
            .finish();
        assert_eq!(
            (ctx.report().cause.as_str(), ctx.exists("app.ready")),
            ("cpu_limit", true)
        );
    });
}

#[test]
fn a_kill_from_elsewhere_is_not_blamed_on_the_limit() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        assert_eq!(
            setup.run_sh("--memory 64M", "kill -9 $$").finish().ending,
            Killed(libc::SIGKILL)
        );
        assert_eq!(ctx.report().cause, "exited");
    });
}

#[test]
fn an_inner_boundarys_limit_is_not_the_outers() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let inner = "boundary run --memory 8M --report inner -- fixture hog --mib 12";
        assert_eq!(
            setup
                .run("--memory 1G --")
                .args(inner.split(' '))
                .finish()
                .ending,
            Exited(137)
        );
        assert_eq!(
            [ctx.report().cause, ctx.report_in("inner").cause],
            ["exited", "memory_limit"]
        );
    });
}

#[test]
fn the_limit_applies_in_a_sandbox() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run(&format!(
                "{SANDBOX_OPTIONS} --memory 16M -- fixture hog --mib 24"
            ))
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
    });
}

#[test]
fn the_commands_of_a_hold_share_its_limit() {
    everywhere(|ctx| {
        let setup = CgroupSetup::new(ctx);
        let boundary = setup.hold("--memory 20M --grace 1h");
        let first = ctx
            .exec("--report first -- fixture hog --mib 12")
            .start_until_ready(&["app"]);
        let second = ctx.exec("--report second -- fixture hog --mib 12").start();
        assert_eq!(
            [first.finish_client().ending, second.finish_client().ending],
            [Exited(137); 2]
        );
        assert_eq!(
            ["first", "second"].map(|name| ctx.report_in(name).cause),
            ["memory_limit"; 2]
        );
        assert_stopped_for_memory(ctx, &setup, &boundary.finish());
    });
}
