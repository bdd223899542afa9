//! Tests how a containment is chosen, and what each one changes for the command.

use std::fs;

use boundary_tests::*;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use crate::{assert_refused, has_a_caller, mask_part_of_proc, needs_a_user_namespace};

#[test]
fn auto_picks_the_strongest_and_says_why() {
    everywhere(|ctx| {
        let outcome = ctx.run("-v --containment auto -- true").finish();
        let report = ctx.report();
        assert_eq!(
            report.containment,
            if ctx.is_init() { "init" } else { "namespace" }
        );
        assert_ne!(report.containment_reason, "");
        assert!(outcome.stderr.contains(&report.containment_reason));
    });
}

#[test]
fn auto_falls_back_when_only_the_proc_mount_is_refused() {
    only_where(needs_a_user_namespace, |ctx| {
        mask_part_of_proc();
        let script =
            "echo once; readlink /proc/self/ns/pid; readlink /proc/self/ns/user; sleep 3600 &";
        let outcome = ctx.run_sh("--containment auto", script).finish();
        let [pid, user] = ["pid", "user"]
            .map(|kind| fs::read_link(format!("/proc/thread-self/ns/{kind}")).unwrap());
        assert_eq!(
            outcome.stdout,
            format!("once\n{}\n{}\n", pid.display(), user.display())
        );
        assert_eq!((outcome.ending, outcome.stderr.as_str()), (Exited(0), ""));
        let report = ctx.report();
        assert_eq!(
            (report.containment.as_str(), report.leftover_count),
            ("subreaper", 1)
        );
        assert!(report.containment_reason.contains("/proc"));
    });
}

#[test]
fn a_namespace_asked_for_by_name_is_not_replaced() {
    only_where(needs_a_user_namespace, |ctx| {
        mask_part_of_proc();
        assert_refused(
            ctx,
            &ctx.run("--containment namespace -- touch ran").finish(),
            "/proc",
        );
        assert_eq!(ctx.report().cause, "start_failed");
    });
}

#[test]
fn init_is_refused_to_any_process_but_pid_1() {
    only_where(one_containment, |ctx| {
        assert_refused(
            ctx,
            &ctx.run("--containment init -- touch ran").finish(),
            "PID 1",
        );
    });
}

#[test]
fn proc_matches_the_commands_own_pids() {
    everywhere(|ctx| {
        let script = r#"read pid rest </proc/self/stat; [ "$pid" = $$ ]"#;
        assert_eq!(ctx.run_sh("", script).finish().ending, Exited(0));
    });
}

#[test]
fn each_namespace_starts_its_pids_somewhere_else() {
    only_where(one_containment, |ctx| {
        let mut pids = Vec::new();
        for _ in 0..8 {
            let printed = ctx.run_sh("", "echo $$").finish().stdout;
            pids.push(printed.trim().parse::<u32>().unwrap());
        }
        pids.sort_unstable();
        // Even with the smallest `pid_max`, chance brings four of them this close once in 10^5 times.
        assert!(
            pids.windows(4).all(|four| four[3] - four[0] > 50),
            "{pids:?}"
        );
    });
}

#[test]
fn an_unrelated_process_is_never_signalled_and_is_visible_only_under_a_subreaper() {
    everywhere(|ctx| {
        let unrelated = ctx
            .unwrapped("fixture app --name unrelated")
            .start_until_ready(&["unrelated"]);
        let script =
            "grep -qx fixture /proc/[0-9]*/comm && : >visible; exec fixture app --stubborn";
        let mut run = ctx
            .run_sh("--grace 0.1", script)
            .start_until_ready(&["app"]);
        run.signal(libc::SIGTERM);
        assert_eq!(run.await_exit(), ctx.death_by(libc::SIGKILL));
        assert_eq!(
            ctx.exists("visible"),
            ctx.setting.containment == Containment::Subreaper
        );
        assert_eq!(ctx.log("unrelated"), [""; 0]);
        assert_eq!(unrelated.stop().ending, Exited(0));
    });
}

#[test]
fn a_child_inherited_through_exec_is_not_part_of_the_tree() {
    only_where(has_a_caller, |ctx| {
        let caller = format!(
            r#"fixture app --name inherited & {}; exec "$@""#,
            until_exists("inherited.ready")
        );
        let mut run = ctx.run_sh("", "sleep 3600 &").called_by_sh(&caller).start();
        assert_eq!(run.await_exit(), Exited(0));
        assert_eq!(processes::named("fixture").len(), 1);
        assert_eq!(ctx.log("inherited"), [""; 0]);
    });
}

#[test]
fn mounts_propagate_from_the_host_and_not_back_to_it() {
    only_where(one_containment, |ctx| {
        mount_change(
            "/",
            MountPropagationFlags::SHARED | MountPropagationFlags::REC,
        )
        .unwrap();
        let mount_count = || {
            fs::read_to_string("/proc/thread-self/mountinfo")
                .unwrap()
                .lines()
                .count()
        };
        let before = mount_count();
        let script = format!(": >app.ready; {}", until_exists("disk/file"));
        let run = ctx.run_sh("", &script).start_until_ready(&["app"]);
        assert_eq!(mount_count(), before);

        fs::create_dir(ctx.path("disk")).unwrap();
        mount("disk", ctx.path("disk"), "tmpfs", MountFlags::empty(), None).unwrap();
        ctx.touch("disk/file");
        assert_eq!(run.finish().ending, Exited(0));
    });
}
