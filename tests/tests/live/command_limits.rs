//! Tests `exec --memory` and `--cpu-time`, which end one command and spare its boundary.

use boundary_tests::*;

use crate::fixture_count;

#[test]
fn a_limit_counts_and_ends_only_the_commands_own_tree() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.start_job("", "exec fixture --name other hog --mib 24");
        ctx.await_ready("other");
        ctx.exec("--memory 16M -- sleep 0.1").output();

        let orphan = "(setsid fixture hog --mib 24 &); exec sleep 999";
        let hog = ctx.exec_sh("--memory 16M --report report", orphan);
        assert_eq!(hog.finish_client().ending, Exited(137));
        let report = ctx.report_in("report");
        assert_eq!(report.cause, "memory_limit");
        assert_eq!(report.enforcement_of("memory"), Some("watchdog"));

        let spinner = ctx.exec_sh("--cpu-time 0.05 --report report", "while :; do :; done");
        assert_eq!(spinner.finish_client().ending, Exited(124));
        assert_eq!(ctx.report_in("report").cause, "cpu_limit");

        assert_eq!(fixture_count(), 1);
        let tiny = ctx.exec("--memory 100 -- true").finish_client();
        tiny.assert_refused("--memory");
        boundary.stop();
    });
}
