//! Checks that a limit that cannot be enforced, or makes no sense, is refused before anything runs.

use boundary_tests::*;

use crate::cgroup_setup::CgroupSetup;

#[test]
fn cpus_without_a_cgroup_is_an_error_that_names_the_cure() {
    everywhere(|ctx| {
        let setup = CgroupSetup::without_cgroups(ctx);
        setup
            .run("--cpus 1 -- touch ran")
            .finish_client()
            .assert_refused("--cgroup-parent");
        assert_eq!(
            (ctx.report().cause.as_str(), ctx.exists("ran")),
            ("start_failed", false)
        );
        ctx.hold_command("--cpus 1")
            .finish_client()
            .assert_refused("--cpus");
    });
}

#[test]
fn bad_values_are_named() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::without_cgroups(ctx);
        for (options, culprit) in [
            ("--memory 0", "--memory"),
            ("--memory -1", "--memory"),
            ("--memory lots", "--memory"),
            ("--pids 0", "--pids"),
            ("--cpus 0", "--cpus"),
            ("--cpus NaN", "--cpus"),
            ("--cpu-time 0", "--cpu-time"),
            ("--memory 1G --cgroup-parent nowhere", "nowhere"),
            ("--memory 1G --cgroup-parent .", "not a cgroup"),
            ("--sandbox=best-effort --cpus 1", "--cpus"),
        ] {
            setup
                .run(&format!("{options} -- touch ran"))
                .finish_client()
                .assert_refused(culprit);
            assert!(!ctx.exists("ran"), "it ran with {options}");
        }
    });
}
