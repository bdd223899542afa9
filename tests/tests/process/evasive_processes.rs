//! Tests that processes which are hard to find in `/proc` are ended all the same.

use boundary_tests::*;
use libc::SIGKILL;
use rustix::mount::{MountFlags, mount};

use crate::kill_lateness;

#[test]
fn many_workloads_that_keep_changing_their_pids_are_killed_in_time() {
    everywhere(|ctx| {
        let script =
            "trap '' TERM; for n in $(seq 16); do fixture hop & done; : >all.ready; sleep 3600";
        assert_eq!(
            ctx.run_sh("--grace 0.2", script)
                .start_until_ready(&["all"])
                .stop()
                .ending,
            ctx.death_by(SIGKILL)
        );
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated, report.error),
            ("signal", true, None)
        );
        assert_eq!(ctx.log("app"), [""; 0], "a chain ran to its end");
        let waited = ctx.await_event("escalated").time - ctx.await_event("stop_requested").time;
        // The event follows a whole sweep, which competes with the hoppers of every setting for the
        // processor.
        assert!(
            waited < 0.2 + 12.0 * kill_lateness(),
            "KILL came after {waited} s"
        );
    });
}

#[test]
fn a_leftover_that_proc_hides_is_ended() {
    let applies = |setting: Setting| {
        setting.containment == Containment::Subreaper && setting.user == User::Ordinary
    };
    only_where(applies, |ctx| {
        mount("proc", "/proc", "proc", MountFlags::empty(), c"hidepid=2").unwrap();
        // A program that its user may not read is not dumpable.
        let script = format!(
            r#"cp "$(command -v fixture)" secret; chmod 111 secret
               ./secret app & {}; [ ! -e /proc/$! ]"#,
            until_exists("app.ready")
        );
        assert_eq!(ctx.run_sh("", &script).finish().ending, Exited(0));
        assert_eq!(ctx.report().survivor_count, 0);
    });
}
