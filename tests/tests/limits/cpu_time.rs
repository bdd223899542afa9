//! Checks that `--cpu-time` counts the whole tree's CPU time, and stops the tree at the limit.

use boundary_tests::*;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::cgroup_setup::CgroupSetup;
use crate::{SANDBOX_OPTIONS, one_setting, reported_mechanism};

/// Returns the CPU time that the kernel has charged to the processes that this test has reaped, and
/// to their descendants. Each setting of a test runs in its own process, so no other test adds to it.
fn cpu_seconds_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// Asserts that the run was stopped for its CPU time, and not before it had used `limit` seconds.
#[track_caller]
fn assert_stopped_after(limit: f64, ctx: &TestContext, setup: &CgroupSetup, outcome: &Outcome) {
    assert_eq!(outcome.ending, Exited(124));
    let used = cpu_seconds_of_children();
    assert!(used >= limit, "it was stopped after {used} s");

    let report = ctx.report();
    assert_eq!(report.cause, "cpu_limit");
    // The kernel's figure also includes the launcher, so the report's cannot be higher.
    assert!(
        (limit..=used).contains(&report.cpu_seconds),
        "the report says {} s, and the kernel {used} s",
        report.cpu_seconds
    );
    assert_eq!(
        reported_mechanism(ctx, "cpu_time"),
        setup.expected_usage_mechanism()
    );
}

#[test]
fn a_busy_command_ends_with_124() {
    everywhere(|ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--cpu-time 0.2 -- fixture hog --mib 0 --spin")
            .finish();
        assert_stopped_after(0.2, ctx, &setup, &outcome);
    });
}

#[test]
fn a_reaped_child_an_orphan_and_a_zombie_are_added_up() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        // Any three of the four busy processes stay below the limit, and the last one begins when
        // the others have ended.
        let script = "burn='fixture burn --cpu-ms 300'; $burn; ($burn &) | cat; mkfifo turn
                      $burn >turn & (cat turn; $burn) & exec sleep 3600";
        let outcome = setup.run_sh("--cpu-time 1.1", script).finish();
        assert_stopped_after(1.1, ctx, &setup, &outcome);
    });
}

#[test]
fn the_report_reaches_the_limit_although_the_supervisor_is_busy_too() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--cpu-time 0.3 --max-output 1K -- cat /dev/zero")
            .finish();
        assert_stopped_after(0.3, ctx, &setup, &outcome);
    });
}

#[test]
fn sleeping_does_not_count() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        assert_eq!(
            setup.run("--cpu-time 1 -- sleep 1.2").finish().ending,
            Exited(0)
        );
    });
}

#[test]
fn the_limit_applies_in_a_sandbox() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run(&format!(
                "{SANDBOX_OPTIONS} --cpu-time 0.2 -- fixture hog --mib 0 --spin"
            ))
            .finish();
        assert_stopped_after(0.2, ctx, &setup, &outcome);
    });
}

#[test]
fn the_commands_of_a_hold_share_its_limit() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let boundary = setup.hold("--cpu-time 1");
        ctx.exec("-- fixture burn --cpu-ms 600").output();
        let second = ctx
            .exec_sh("", "fixture burn --cpu-ms 600; exec sleep 3600")
            .finish_client();
        assert_eq!(second.ending, Exited(124));
        assert_stopped_after(1.0, ctx, &setup, &boundary.finish());
    });
}

#[test]
fn a_process_whose_main_thread_has_exited_is_counted() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--cpu-time 0.3 -- fixture hog --without-main-thread --mib 0 --spin")
            .finish();
        assert_stopped_after(0.3, ctx, &setup, &outcome);
    });
}
