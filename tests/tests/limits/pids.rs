//! Checks that `--pids` caps the number of processes, or is refused where nothing can enforce it.

use std::fs;

use boundary_tests::*;
use libc::SIGKILL;
use rustix::mount::mount_bind;
use rustix::process::Uid;
use rustix::thread::{self, CapabilitySet, CapabilitySets, CpuSet};

use crate::cgroup_setup::CgroupSetup;
use crate::{SANDBOX_OPTIONS, one_setting, reported_mechanism};

/// Returns whether each PID namespace has a `pid_max` of its own, as it does from Linux 6.14.
fn has_pid_max_per_namespace() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(['.', '-']);
    let major: u32 = numbers.next().unwrap().parse().unwrap();
    let minor: u32 = numbers.next().unwrap().parse().unwrap();
    (major, minor) >= (6, 14)
}

/// Returns the mechanism that should limit a command that runs as this user, if any can.
fn expected_mechanism(ctx: &TestContext, setup: &CgroupSetup, user: User) -> Option<&'static str> {
    if setup.has_cgroups() {
        Some("cgroup")
    } else if has_pid_max_per_namespace() && one_containment(ctx.setting) {
        Some("pid_max")
    } else if user == User::Ordinary {
        Some("rlimit")
    } else {
        // The kernel exempts root from the rlimit.
        None
    }
}

/// Asserts that the fork storm reached the limit and did not pass it.
///
/// Under an rlimit it may fall short. The rlimit also counts the user's processes that the test's
/// namespace hides, and `boundary` cannot allow for those.
#[track_caller]
fn assert_capped_at(limit: usize, ctx: &TestContext, mechanism: &str) {
    let processes: usize = ctx.log("app")[0].parse().unwrap();
    let least = if mechanism == "rlimit" && !one_containment(ctx.setting) {
        1
    } else {
        limit
    };
    assert!(
        (least..=limit).contains(&processes),
        "{mechanism} let it have {processes} processes"
    );
}

/// Asserts that a fork storm is capped and stops in time, or is refused if nothing can cap it.
fn assert_fork_storm_is_capped(ctx: &TestContext, options: &str, user: User) {
    let setup = CgroupSetup::new(ctx);
    let pid_max = || fs::read_to_string("/proc/sys/kernel/pid_max").unwrap();
    let before = pid_max();
    let launch = setup.run(&format!("{options} --pids 20 --grace 0.2 -- fixture storm"));
    if let Some(mechanism) = expected_mechanism(ctx, &setup, user) {
        let run = launch.start_until_ready(&["app"]);
        assert_capped_at(20, ctx, mechanism);
        assert_eq!(run.stop().ending, ctx.death_by(SIGKILL));
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated, report.error),
            ("signal", true, None)
        );
        assert_eq!(reported_mechanism(ctx, "pids"), mechanism);
        let waited = ctx.await_event("escalated").time - ctx.await_event("stop_requested").time;
        assert!(waited < 3.0, "KILL came after {waited} s");
    } else {
        launch.finish_client().assert_refused("--pids");
        assert!(!ctx.exists("app.ready"));
    }
    assert_eq!(pid_max(), before);
}

#[test]
fn a_fork_storm_is_capped_and_stops_in_time_or_else_never_starts() {
    everywhere(|ctx| assert_fork_storm_is_capped(ctx, "", ctx.setting.user));
}

#[test]
fn the_limit_applies_in_a_sandbox() {
    only_where(one_containment, |ctx| {
        assert_fork_storm_is_capped(ctx, SANDBOX_OPTIONS, ctx.setting.user)
    });
}

#[test]
fn explain_lists_the_limit_once_it_is_reached() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let roomy = setup.run("--explain --pids 5 -- true").finish();
        assert_eq!((roomy.ending, roomy.stderr.as_str()), (Exited(0), ""));
        // The shell gives up when it cannot fork, and leaves the tree full.
        let script = "for i in 1 2 3 4 5 6 7 8; do sleep 600 & done";
        let stderr = setup.run_sh("--explain --pids 5", script).finish().stderr;
        assert!(stderr.contains("--pids 10 "), "{stderr}");
    });
}

#[test]
fn under_an_rlimit_the_leader_of_the_commands_group_never_takes_a_place() {
    only_where(
        |setting| setting.user == User::Ordinary && !one_containment(setting),
        |ctx| {
            // On one processor, the command often runs before its supervisor can reap anything.
            let mut processors = CpuSet::new();
            processors.set(thread::sched_getcpu());
            thread::sched_setaffinity(None, &processors).unwrap();
            let script = "read _ _ _ _ group _ </proc/self/stat
                test $group != $$ && test ! -e /proc/$group";
            let setup = CgroupSetup::without_cgroups(ctx);
            ctx.repeat(50, |_| {
                let outcome = setup.run_sh("--pids 10000", script).finish();
                assert_eq!(outcome.ending, Exited(0));
                assert_eq!(reported_mechanism(ctx, "pids"), "rlimit");
            });
        },
    );
}

#[test]
fn the_limit_applies_to_the_user_that_root_names() {
    only_where(
        |setting| setting.user == User::Root,
        |ctx| {
            // No other process has this user ID, so the rlimit counts only the command's processes.
            let uid = 61_000 + ctx.setting.containment as u32;
            std::os::unix::fs::chown(ctx.folder(), Some(uid), None).unwrap();
            assert_fork_storm_is_capped(ctx, &format!("--user {uid}:{uid}"), User::Ordinary);
            assert_eq!(ctx.log("app"), ["20"]);
        },
    );
}

#[test]
fn a_limit_of_one_leaves_room_for_the_command() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        setup
            .run("--pids 1 --grace 0 -- fixture storm")
            .start_until_ready(&["app"])
            .stop();
        assert_eq!(ctx.log("app"), ["1"]);
    });
}

#[test]
fn a_hold_limits_each_command_and_answers_while_it_is_full() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let boundary = setup.hold("--pids 10 --grace 0");
        for _ in 0..2 {
            let storm = ctx
                .exec("--grace 0 -- fixture storm")
                .start_until_ready(&["app"]);
            // Under `pid_max`, the number of the command's process group takes a place.
            assert!(
                ["9\n", "10\n"].contains(&ctx.read("app.log").as_str()),
                "{:?}",
                ctx.log("app")
            );
            assert_eq!(ctx.client("status", "").finish_client().ending, Exited(0));
            storm.signal(libc::SIGTERM);
            assert_eq!(storm.finish_client().ending, Killed(SIGKILL));
            for name in ["app.log", "app.ready"] {
                fs::remove_file(ctx.path(name)).unwrap();
            }
            await_that("its supervisor to go", || {
                processes::named(processes::SUPERVISOR).is_empty()
            });
        }
        assert_eq!(boundary.stop().ending, Exited(0));
    });
}

#[test]
fn an_rlimit_refuses_a_command_of_a_user_that_it_was_not_made_for() {
    only_where(
        |setting| setting.user == User::Root && !one_containment(setting),
        |ctx| {
            let setup = CgroupSetup::without_cgroups(ctx);
            let boundary = setup.hold("--pids 10 --user 61010:61010");
            ctx.exec("--user 0:0 -- true")
                .finish_client()
                .assert_refused("--pids");
            assert_eq!(ctx.exec("-- true").finish_client().ending, Exited(0));
            assert_eq!(boundary.stop().ending, Exited(0));
        },
    );
}

#[test]
fn status_lists_the_processes_that_have_used_up_the_limit() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let Some(mechanism) = expected_mechanism(ctx, &setup, ctx.setting.user) else {
            return;
        };
        let run = setup
            .run("--state state --pids 20 --grace 0 -- fixture storm")
            .start_until_ready(&["app"]);
        let status = ctx.status();
        let processes = status["commands"][0]["processes"].as_array().unwrap();
        assert_eq!(processes.len(), 20);
        assert!(processes.iter().all(|process| process["name"] == "fixture"));
        // The other mechanisms do not count a supervisor, and so let one more command begin.
        if mechanism == "pid_max" {
            ctx.exec("-- true").finish_client().assert_refused("--pids");
        }
        ctx.client("stop", "").finish_client();
        assert_eq!(run.finish().ending, Killed(SIGKILL));
    });
}

/// Selects the setting in which only the rlimit is left, and the test can become any user.
fn root_without_namespace(setting: Setting) -> bool {
    setting.user == User::Root && setting.containment == Containment::Subreaper
}

#[test]
fn the_machines_root_is_refused_under_another_number() {
    only_where(root_without_namespace, |ctx| {
        let setup = CgroupSetup::without_cgroups(ctx);
        // A user namespace that maps nobody shows root as 65534.
        setup
            .run("--pids 20 -- touch ran")
            .called_by("unshare -U")
            .finish_client()
            .assert_refused("the machine's root");
        assert!(!ctx.exists("ran"));
    });
}

#[test]
fn a_user_whose_capability_lifts_the_rlimit_is_refused() {
    only_where(root_without_namespace, |ctx| {
        let setup = CgroupSetup::without_cgroups(ctx);
        let uid = Uid::from_raw(61_020);
        rustix::fs::chown(ctx.folder(), Some(uid), None).unwrap();
        let capability = CapabilitySet::SYS_ADMIN;
        let sets = CapabilitySets {
            effective: capability,
            permitted: capability,
            inheritable: capability,
        };
        thread::set_keep_capabilities(true).unwrap();
        thread::set_thread_res_uid(uid, uid, uid).unwrap();
        thread::set_capabilities(None, sets).unwrap();

        // The command inherits the capability only once it is ambient.
        assert_eq!(setup.run("--pids 20 -- true").finish().ending, Exited(0));
        assert_eq!(reported_mechanism(ctx, "pids"), "rlimit");
        thread::configure_capability_in_ambient_set(capability, true).unwrap();
        setup
            .run("--pids 20 -- true")
            .finish_client()
            .assert_refused("CAP_SYS_ADMIN");
    });
}

#[test]
fn a_limit_below_the_floor_of_pid_max_falls_back_or_names_the_least() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::without_cgroups(ctx);
        // With 56 CPUs the floor is 448. The kernel reserves 300, and starting takes two.
        ctx.write("cpus", "0-47,64-70,80\n");
        mount_bind(ctx.path("cpus"), "/sys/devices/system/cpu/possible").unwrap();
        let below = setup.run("--pids 20 --grace 0 -- fixture storm");
        if ctx.setting.user == User::Ordinary {
            below.start_until_ready(&["app"]).stop();
            assert_eq!(reported_mechanism(ctx, "pids"), "rlimit");
            assert_eq!(ctx.log("app"), ["20"]);
        } else if has_pid_max_per_namespace() {
            below.finish_client().assert_refused("at least --pids 146");
            setup
                .run("--pids 146 --grace 0 -- fixture storm")
                .start_until_ready(&["app"])
                .stop();
            assert_eq!(reported_mechanism(ctx, "pids"), "pid_max");
            assert_eq!(ctx.log("app"), ["146"]);
        } else {
            below.finish_client().assert_refused("Linux 6.14");
        }
    });
}
