//! Checks that the limits hold once a run has begun to end, and that the first cause still counts.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::cgroup_setup::CgroupSetup;
use crate::one_setting;

/// Each limit comes with a command that exceeds it, but does not reach twice the memory.
fn excesses() -> [(&'static str, &'static str); 2] {
    // An emulated processor on a busy host can spend seconds on merely starting the command.
    let cpu_limit = if is_emulated() {
        "--cpu-time 6"
    } else {
        "--cpu-time 1"
    };
    [
        ("--memory 16M", "fixture hog --name hog --mib 20"),
        (cpu_limit, "fixture hog --name hog --mib 0 --spin"),
    ]
}

/// Returns a script that starts `excess` once the file `go` exists, and stops cleanly on TERM.
fn app_beside(excess: &str) -> String {
    format!("(read line <>go; exec {excess}) & exec fixture app --exit 7")
}

#[test]
fn a_limit_cuts_the_stop_delay_short() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        for (limit, excess) in excesses() {
            ctx.clear();
            let _go = ctx.fifo("go");
            let run = setup
                .run_sh(&format!("{limit} --stop-delay 1h"), &app_beside(excess))
                .start_until_ready(&["app"]);
            run.signal(SIGTERM);
            ctx.await_event("stop_requested");
            std::fs::write(ctx.path("go"), "\n").unwrap();
            assert_eq!(run.finish().ending, Exited(7), "{limit}");
            assert_eq!(ctx.report().cause, "signal");
        }
    });
}

#[test]
fn a_limit_cuts_short_the_delay_of_a_live_boundary_and_its_jobs() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let (limit, excess) = excesses()[0];
        let _go = ctx.fifo("go");
        let boundary = setup.hold(&format!("{limit} --events events.jsonl --stop-delay 1h"));
        ctx.start_job("--stop-delay 1h", &app_beside(excess));
        ctx.await_ready("app");
        boundary.signal(SIGTERM);
        ctx.await_event("stop_requested");
        std::fs::write(ctx.path("go"), "\n").unwrap();
        assert_eq!(boundary.finish().ending, Exited(0));
        assert_eq!(ctx.signals("app"), [SIGTERM]);
    });
}

#[test]
fn a_tree_cannot_grow_without_bound_in_the_grace_of_a_request() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let _go = ctx.fifo("go");
        let script = "trap '' TERM; : >app.ready; read line <>go; exec fixture hog --mib 48";
        let run = setup
            .run_sh("--memory 16M --grace 1h", script)
            .start_until_ready(&["app"]);
        run.signal(SIGTERM);
        ctx.await_event("signal_sent");
        std::fs::write(ctx.path("go"), "\n").unwrap();
        assert_eq!(run.finish().ending, Killed(SIGKILL));
    });
}

#[test]
fn a_limit_ends_the_wait_for_leftovers() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let (limit, excess) = excesses()[0];
        let _go = ctx.fifo("go");
        let script = format!("(read line <>go; exec {excess}) & exit 3");
        let run = setup
            .run_sh(&format!("{limit} --leftovers wait"), &script)
            .start();
        ctx.await_event("workload_exited");
        std::fs::write(ctx.path("go"), "\n").unwrap();
        assert_eq!(run.finish().ending, Exited(3));
    });
}
