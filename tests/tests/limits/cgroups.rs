//! Checks where `boundary` creates its cgroup, and that it removes it. These tests change cgroups,
//! so they run only in the guest.

use std::fs;
use std::time::Instant;

use boundary_tests::processes::{BOUNDARY, LAUNCHER, SUPERVISOR};
use boundary_tests::*;
use rustix::fs::{XattrFlags, setxattr};
use rustix::mount::{MountFlags, mount};

use crate::cgroup_setup::{CGROUP_ROOT, CgroupSetup, child_groups, start_in};
use crate::{one_setting, reported_mechanism};

const ALL_LIMITS: &str = "--memory 64M --pids 50 --cpus 1.5 --cpu-time 1h";

fn as_root(setting: Setting) -> bool {
    one_containment(setting) && setting.user == User::Root
}

/// Returns the path of the cgroup that holds the process with this name.
fn group_of(process: &str) -> String {
    let membership =
        fs::read_to_string(format!("/proc/{}/cgroup", processes::await_named(process))).unwrap();
    format!(
        "{CGROUP_ROOT}{}",
        membership.trim().strip_prefix("0::").unwrap()
    )
}

/// Runs a command with every limit, and asserts that it is alone in a new cgroup below `parent`.
/// Returns the cgroup that the supervising layers were in.
#[track_caller]
fn assert_limited_in(parent: &str, ctx: &TestContext, launch: Launch) -> String {
    let run = launch
        .args(ALL_LIMITS.split(' '))
        .args(["--", "fixture", "app"])
        .start_until_ready(&["app"]);
    let (group, layers) = (group_of("fixture"), group_of(LAUNCHER));
    assert!(
        group.starts_with(&format!("{parent}/boundary-")),
        "the command is in {group}"
    );
    let read = |name| fs::read_to_string(format!("{group}/{name}")).unwrap();
    assert_eq!(
        ["memory.max", "pids.max", "cpu.max"].map(read),
        ["67108864\n", "50\n", "150000 100000\n"]
    );
    assert_eq!(read("pids.current"), "1\n");
    assert_eq!(run.stop().ending, Exited(0));
    assert_eq!(
        ["memory", "pids", "cpus", "cpu_time"].map(|limit| reported_mechanism(ctx, limit)),
        ["cgroup"; 4]
    );
    assert!(!fs::exists(group).unwrap());
    layers
}

#[test]
#[ignore = "run by tests/guest/run"]
fn the_layers_move_to_a_child_of_a_group_that_they_have_to_themselves() {
    everywhere(|ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        let layers_group = assert_limited_in(&setup.group("scope"), ctx, setup.run(""));
        assert!(layers_group.ends_with(".layers"), "{layers_group}");
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn the_layers_stay_where_they_are_in_the_root_group() {
    only_where(as_root, |ctx| {
        let _setup = CgroupSetup::with_cgroups(ctx);
        assert_eq!(
            assert_limited_in(CGROUP_ROOT, ctx, start_in(CGROUP_ROOT, ctx.run(""))),
            format!("{CGROUP_ROOT}/")
        );
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn cgroup_parent_names_another_place() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        let launch = ctx.run("--cgroup-parent").args([setup.group("spare")]);
        assert_eq!(
            assert_limited_in(&setup.group("spare"), ctx, launch),
            setup.group("test")
        );
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn a_group_that_has_other_processes_is_left_alone() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        assert_eq!(ctx.run("--memory 64M -- true").finish().ending, Exited(0));
        assert_eq!(reported_mechanism(ctx, "memory"), "watchdog");
        ctx.run("--cpus 1 -- true")
            .finish_client()
            .assert_refused("other processes");
        assert_eq!(child_groups(&setup.group("test")), [""; 0]);
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn a_user_outside_what_was_delegated_is_refused_at_the_start() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        fs::write(format!("{CGROUP_ROOT}/cgroup.procs"), "0").unwrap();
        ctx.hold_command("--pids 9 --cgroup-parent")
            .args([setup.group("spare")])
            .finish_client()
            .assert_refused("must start inside");
        ctx.run("--cpus 1 -- true")
            .finish_client()
            .assert_refused("Permission denied");
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn under_systemd_root_uses_only_a_group_that_is_marked_as_delegated() {
    only_where(as_root, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        mount("run", "/run", "tmpfs", MountFlags::empty(), None).unwrap();
        fs::create_dir_all("/run/systemd/system").unwrap();
        setup
            .run("--cpus 1 -- true")
            .finish_client()
            .assert_refused("Delegate=yes");
        setxattr(
            setup.group("scope"),
            "trusted.delegate",
            b"1",
            XattrFlags::empty(),
        )
        .unwrap();
        assert_limited_in(&setup.group("scope"), ctx, setup.run(""));
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn a_controller_that_is_not_delegated_falls_back_or_is_refused() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        fs::write(setup.group("cgroup.subtree_control"), "-memory -cpu").unwrap();
        setup.run("--memory 64M --pids 9 -- true").output();
        assert_eq!(
            [
                reported_mechanism(ctx, "memory"),
                reported_mechanism(ctx, "pids")
            ],
            ["watchdog", "cgroup"]
        );
        setup
            .run("--cpus 1 --pids 9 -- true")
            .finish_client()
            .assert_refused("cpu controller");
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn cpus_throttles_the_tree() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        let started = Instant::now();
        setup
            .run_sh(
                "--cpus 0.2",
                "fixture burn --cpu-ms 200 & fixture burn --cpu-ms 200; wait",
            )
            .output();
        // The test's own clock shows the throttling too, in case the report's times are wrong.
        let elapsed = started.elapsed().as_secs_f64();
        assert!(0.4 < 0.3 * elapsed, "0.4 s of CPU took only {elapsed} s");
        let Report {
            cpu_seconds,
            wall_seconds,
            ..
        } = ctx.report();
        assert!(
            (0.4..0.3 * wall_seconds).contains(&cpu_seconds),
            "{cpu_seconds} s of CPU in {wall_seconds} s"
        );
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn nothing_is_left_after_a_kill_of_any_layer() {
    // No layer outlives a PID 1, which is the next test's case.
    only_where(
        |setting| setting.containment != Containment::Init,
        |ctx| {
            let setup = CgroupSetup::with_cgroups(ctx);
            for layer in [LAUNCHER, BOUNDARY, SUPERVISOR] {
                ctx.clear();
                let run = setup
                    .run(&format!("{ALL_LIMITS} -- fixture storm"))
                    .start_until_ready(&["app"]);
                processes::signal(processes::await_named(layer), libc::SIGKILL);
                run.finish_without_parent();
                setup.assert_cleaned_up();
            }
        },
    );
}

#[test]
#[ignore = "run by tests/guest/run"]
fn the_next_run_removes_the_group_of_a_killed_pid_1_and_spares_those_in_use() {
    let as_pid_1 = |setting: Setting| setting.containment == Containment::Init;
    only_where(as_pid_1, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        let parent = setup.group("spare");
        let options = format!("--memory 64M --cgroup-parent {parent}");
        ctx.run(&format!("{options} -- fixture app"))
            .start_until_ready(&["app"])
            .kill();
        let abandoned = child_groups(&parent);
        assert_eq!(abandoned.len(), 1);

        // The first release locks nothing, so a group with such a name may be in use.
        let of_first_release = format!("{parent}/boundary-7-12000000345");
        fs::create_dir(&of_first_release).unwrap();
        let idle = ctx.hold(&options);
        let in_use = child_groups(&parent);
        assert!(in_use.len() == 2 && !in_use.contains(&abandoned[0]));

        ctx.run(&format!("{options} -- true")).output();
        assert_eq!(child_groups(&parent), in_use);
        ctx.exec("-- true").output();
        assert_eq!(idle.stop().ending, Exited(0));
        fs::remove_dir(of_first_release).unwrap();
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn nothing_is_left_after_a_failed_start_a_diagnosis_or_a_command_that_makes_groups() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        assert_eq!(
            setup.run("--pids 9 -- no-such-command").finish().ending,
            Exited(127)
        );
        assert!(
            setup
                .scoped(ctx.boundary("doctor"))
                .finish()
                .stdout
                .contains("memory, pids, cpu")
        );
        let own_group = format!("{CGROUP_ROOT}$(cut -d: -f3 /proc/self/cgroup)");
        let script = format!(r#"mkdir -p "{own_group}/a/$(printf '\377')""#);
        setup.run_sh("--pids 9", &script).output();
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn a_detached_hold_gets_its_group() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        setup.scoped(ctx.hold_command("--detach --cpus 1")).output();
        assert!(
            ctx.exec("-- cat /proc/self/cgroup")
                .output()
                .contains("/scope/boundary-")
        );
        ctx.client("stop", "").output();
        processes::await_none();
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn a_sandboxed_command_cannot_raise_its_limit_or_leave() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        let script = format!(
            "own={CGROUP_ROOT}$(cut -d: -f3 /proc/self/cgroup)
             echo max >$own/pids.max && echo raised
             echo 0 >{}/cgroup.procs && echo left; true",
            setup.group("test")
        );
        assert_eq!(
            setup.run_sh("--pids 9", &script).finish().stdout,
            "raised\nleft\n"
        );
        let outcome = setup.run_sh("--sandbox --pids 9", &script).finish();
        assert_eq!((outcome.ending, outcome.stdout.as_str()), (Exited(0), ""));
    });
}

#[test]
#[ignore = "run by tests/guest/run"]
fn the_least_memory_that_is_accepted_still_ends_as_a_memory_limit() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::with_cgroups(ctx);
        assert_eq!(
            setup
                .run("--memory 1M -- fixture hog --mib 2")
                .finish()
                .ending,
            Exited(137)
        );
    });
}
