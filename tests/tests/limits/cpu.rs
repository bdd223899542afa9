//! `--cpu-time`.

use boundary_tests::*;

use crate::site::Site;
use crate::{SANDBOX, means, one_setting};

#[track_caller]
fn assert_stopped_after(seconds: f64, ctx: &TestContext, site: &Site, outcome: &Outcome) {
    assert_eq!(outcome.ending, Exited(124));
    let report = ctx.report();
    assert_eq!(report.cause, "cpu_limit");
    assert!(
        report.cpu_seconds >= seconds,
        "it was stopped after {} s",
        report.cpu_seconds
    );
    assert_eq!(means(ctx, "cpu_time"), site.meter());
}

#[test]
fn a_busy_command_ends_with_124() {
    everywhere(|ctx| {
        let site = Site::new(ctx);
        assert_stopped_after(
            0.2,
            ctx,
            &site,
            &site
                .run("--cpu-time 0.2 -- fixture hog --mib 0 --spin")
                .finish(),
        );
    });
}

#[test]
fn a_reaped_child_an_orphan_and_a_zombie_are_added_up() {
    only_where(one_setting, |ctx| {
        let site = Site::new(ctx);
        // Any three of the four stay below the limit, and the last begins when the others have ended.
        let script = "burn='fixture burn --cpu-ms 300'; $burn; ($burn &) | cat; mkfifo turn
                      $burn >turn & (cat turn; $burn) & exec sleep 3600";
        assert_stopped_after(
            1.1,
            ctx,
            &site,
            &site.run_sh("--cpu-time 1.1", script).finish(),
        );
    });
}

#[test]
fn waiting_costs_nothing() {
    only_where(one_setting, |ctx| {
        let site = Site::new(ctx);
        assert_eq!(
            site.run("--cpu-time 1 -- sleep 1.2").finish().ending,
            Exited(0)
        );
    });
}

#[test]
fn it_holds_in_the_sandbox() {
    only_where(one_containment, |ctx| {
        let site = Site::new(ctx);
        let outcome = site
            .run(&format!(
                "{SANDBOX} --cpu-time 0.2 -- fixture hog --mib 0 --spin"
            ))
            .finish();
        assert_stopped_after(0.2, ctx, &site, &outcome);
    });
}

#[test]
fn the_commands_of_a_hold_draw_on_one_budget() {
    only_where(one_setting, |ctx| {
        let site = Site::new(ctx);
        let boundary = site.hold("--cpu-time 1");
        ctx.exec("-- fixture burn --cpu-ms 600").output();
        let second = ctx
            .exec_sh("", "fixture burn --cpu-ms 600; exec sleep 3600")
            .finish_client();
        assert_eq!(second.ending, Exited(124));
        assert_stopped_after(1.0, ctx, &site, &boundary.finish());
    });
}
