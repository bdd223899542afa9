//! `--pids`.

use std::fs;

use boundary_tests::*;
use libc::SIGKILL;

use crate::site::Site;
use crate::{SANDBOX, means, one_setting};

/// What should count processes for a command that runs as this user, if anything can.
fn counter(ctx: &TestContext, site: &Site, user: User) -> Option<&'static str> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let has_own_pid_max = release
        .split(['.', '-'])
        .take(2)
        .map(|part| part.parse::<u32>().unwrap())
        .ge([6, 14]);
    match user {
        _ if site.has_cgroups() => Some("cgroup"),
        _ if has_own_pid_max && one_containment(ctx.setting) => Some("pid_max"),
        User::Ordinary => Some("rlimit"),
        User::Root => None,
    }
}

/// An rlimit also counts the user's processes that the test's namespace hides, so `boundary` cannot allow for those.
#[track_caller]
fn assert_held_to(limit: usize, ctx: &TestContext, counter: &str) {
    let processes: usize = ctx.log("app")[0].parse().unwrap();
    let least = if counter == "rlimit" && !one_containment(ctx.setting) {
        1
    } else {
        limit
    };
    assert!(
        (least..=limit).contains(&processes),
        "{counter} let it have {processes} processes"
    );
}

fn storm_is_held(ctx: &TestContext, options: &str, user: User) {
    let site = Site::new(ctx);
    let pid_max = || fs::read_to_string("/proc/sys/kernel/pid_max").unwrap();
    let before = pid_max();
    let launch = site.run(&format!("{options} --pids 20 --grace 0.2 -- fixture storm"));
    if let Some(counter) = counter(ctx, &site, user) {
        let run = launch.start_until_ready(&["app"]);
        assert_held_to(20, ctx, counter);
        assert_eq!(run.stop().ending, ctx.death_by(SIGKILL));
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated, report.error),
            ("signal", true, None)
        );
        assert_eq!(means(ctx, "pids"), counter);
        let waited = ctx.await_event("escalated").time - ctx.await_event("stop_requested").time;
        assert!(waited < 3.0, "KILL came after {waited} s");
    } else {
        launch.finish_client().assert_refused("--pids");
        assert!(!ctx.exists("app.ready"));
    }
    assert_eq!(pid_max(), before);
}

#[test]
fn a_storm_is_held_and_stops_in_time_or_else_never_starts() {
    everywhere(|ctx| storm_is_held(ctx, "", ctx.setting.user));
}

#[test]
fn it_holds_in_the_sandbox() {
    only_where(one_containment, |ctx| {
        storm_is_held(ctx, SANDBOX, ctx.setting.user)
    });
}

#[test]
fn it_holds_for_the_user_that_root_names() {
    only_where(
        |setting| setting.user == User::Root,
        |ctx| {
            // One that no other process has.
            let uid = 61_000 + ctx.setting.containment as u32;
            std::os::unix::fs::chown(ctx.folder(), Some(uid), None).unwrap();
            storm_is_held(ctx, &format!("--user {uid}:{uid}"), User::Ordinary);
            assert_eq!(ctx.log("app"), ["20"]);
        },
    );
}

#[test]
fn a_limit_of_one_leaves_room_for_the_command() {
    only_where(one_setting, |ctx| {
        let site = Site::new(ctx);
        site.run("--pids 1 --grace 0 -- fixture storm")
            .start_until_ready(&["app"])
            .stop();
        assert_eq!(ctx.log("app"), ["1"]);
    });
}

#[test]
fn a_hold_binds_each_command_and_answers_while_it_is_full() {
    only_where(one_setting, |ctx| {
        let site = Site::new(ctx);
        let boundary = site.hold("--pids 10 --grace 0");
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
            ["app.log", "app.ready"]
                .into_iter()
                .for_each(|name| fs::remove_file(ctx.path(name)).unwrap());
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
            let site = Site::without_cgroups(ctx);
            let boundary = site.hold("--pids 10 --user 61010:61010");
            ctx.exec("--user 0:0 -- true")
                .finish_client()
                .assert_refused("--pids");
            assert_eq!(ctx.exec("-- true").finish_client().ending, Exited(0));
            assert_eq!(boundary.stop().ending, Exited(0));
        },
    );
}
