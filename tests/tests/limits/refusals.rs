//! What cannot be enforced, or makes no sense, is refused before anything runs.

use boundary_tests::*;

use crate::site::Site;

#[test]
fn cpus_without_a_cgroup_is_an_error_that_names_the_cure() {
    everywhere(|lab| {
        let site = Site::without_cgroups(lab);
        site.run("--cpus 1 -- touch ran")
            .reply()
            .assert_refused("Delegate=yes");
        assert_eq!(
            (lab.report().cause.as_str(), lab.exists("ran")),
            ("start_failed", false)
        );
        lab.holder("--cpus 1").reply().assert_refused("--cpus");
    });
}

#[test]
fn bad_values_are_named() {
    only_where(one_containment, |lab| {
        let site = Site::without_cgroups(lab);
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
            site.run(&format!("{options} -- touch ran"))
                .reply()
                .assert_refused(culprit);
            assert!(!lab.exists("ran"), "it ran with {options}");
        }
    });
}
