//! Checks `--user`, and compares it with gosu.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use boundary_tests::pty::Pty;
use boundary_tests::*;
use libc::{SIGHUP, SIGINT, SIGTERM};
use rustix::mount::{MountFlags, mount};

use crate::comparison::signal_and_await;

const PASSWD: &str = "\
root:x:0:0:root:/root:/bin/sh
# a comment
app:x:1000:1001:An app:/home/app:/bin/sh
twin:x:1000:1002::/home/twin:/bin/sh
";
const GROUP: &str = "\
root:x:0:
app:x:1001:
video:x:44:other,app
audio:x:29:app,twin
staff:x:50:apple
";

/// This script prints the real, effective, saved and file-system IDs, the groups, the capabilities
/// and `HOME`.
const PRINT_IDENTITY: &str =
    r#"echo $(grep -E '^(Uid|Gid|Groups|CapPrm):' /proc/self/status) "$HOME""#;

/// Runs a test as root, with an `/etc` of its own that has these files and no others.
fn with_etc(files: &[(&str, &str)], test: impl FnOnce(&TestContext)) {
    only_where(
        |setting| setting.user == User::Root,
        |ctx| {
            mount("etc", "/etc", "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
            for (name, text) in files {
                fs::write(format!("/etc/{name}"), text).unwrap();
            }
            fs::set_permissions(ctx.folder(), Permissions::from_mode(0o777)).unwrap();
            test(ctx);
        },
    );
}

fn with_accounts(test: impl FnOnce(&TestContext)) {
    with_etc(&[("passwd", PASSWD), ("group", GROUP)], test);
}

fn identity_of(ctx: &TestContext, user: &str) -> String {
    ctx.run_sh(&format!("--user {user}"), PRINT_IDENTITY)
        .env("HOME", "/caller")
        .finish()
        .stdout
}

#[test]
fn names_and_numbers_mean_what_they_do_to_gosu() {
    with_accounts(|ctx| {
        let ids = "Uid: 1000 1000 1000 1000 Gid: 1001 1001 1001 1001";
        assert_eq!(
            identity_of(ctx, "app"),
            format!("{ids} Groups: 29 44 CapPrm: 0000000000000000 /home/app\n")
        );
        if !fs::exists("/usr/sbin/gosu").unwrap() {
            return skip("gosu is not installed");
        }
        for user in
            "app twin 1000 app: app:staff app:77 1000:video 4242 4242:4243 4242:audio root 0:0 \
             :0 :staff :77 0: +1000 01000 app:+50"
                .split(' ')
        {
            let gosu = ctx
                .unwrapped("/usr/sbin/gosu")
                .args([user, "sh", "-c", PRINT_IDENTITY])
                .env("HOME", "/caller");
            let expected = gosu.finish().stdout;
            // Two programs that both failed would also print the same.
            assert!(expected.starts_with("Uid: "), "gosu failed for {user}");
            assert_eq!(identity_of(ctx, user), expected, "{user}");
        }
    });
}

#[test]
fn numbers_need_no_files() {
    with_etc(&[], |ctx| {
        assert_eq!(
            identity_of(ctx, "7:8"),
            "Uid: 7 7 7 7 Gid: 8 8 8 8 Groups: CapPrm: 0000000000000000 /\n"
        );
    });
}

#[test]
fn an_unknown_user_or_group_is_refused_before_the_start() {
    with_accounts(|ctx| {
        for (user, message) in [
            ("nemo", r#"no user "nemo" in /etc/passwd"#),
            ("app:crew", r#"no group "crew" in /etc/group"#),
            ("", "names no user"),
            (":", "names no user"),
            (":crew", r#"no group "crew""#),
            ("app:staff:x", r#"no group "staff:x""#),
            ("-1", r#"no user "-1""#),
            ("4294967295", "too large"),
            ("app:4294967296", "too large"),
        ] {
            let outcome = ctx
                .run("")
                .args([&format!("--user={user}"), "touch", "ran"])
                .finish();
            assert_eq!((outcome.ending, ctx.exists("ran")), (Exited(125), false));
            assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
        }
    });
}

#[test]
fn env_overrides_home() {
    with_accounts(|ctx| {
        assert_eq!(
            ctx.run_sh("--env HOME=/mine --user app", "echo $HOME")
                .finish()
                .stdout,
            "/mine\n"
        )
    });
}

#[test]
fn the_standard_streams_can_be_opened_by_name() {
    with_accounts(|ctx| {
        let outcome = ctx
            .run_sh("--user app", "echo out >/dev/stdout; echo err >/dev/stderr")
            .finish();
        assert_eq!(
            (outcome.ending, &*outcome.stdout, &*outcome.stderr),
            (Exited(0), "out\n", "err\n")
        );
    });
}

#[test]
fn every_inherited_pipe_can_be_opened_by_the_users_at_both_ends() {
    with_accounts(|ctx| {
        // Each side opens the pipe only once the other has started.
        let writer = format!(": >a; {}; echo piped >/dev/stdout", until_exists("b"));
        let reader = format!(": >b; {}; cat /dev/fd/5", until_exists("a"));
        let pipeline = r#"boundary run --user 7:7 -- sh -c "$0" |
                          boundary run --user 8:8 -- sh -c "$1" 5<&0 </dev/null"#;
        let launch = ctx.unwrapped("sh -c").args([pipeline, &writer, &reader]);
        assert_eq!(launch.output(), "piped\n");
    });
}

/// Returns the owner, the group and the mode of a terminal.
fn permissions_of(terminal: &Pty) -> (u32, u32, u32) {
    let metadata = terminal.open_slave().metadata().unwrap();
    (metadata.uid(), metadata.gid(), metadata.mode())
}

#[test]
fn roots_terminal_can_be_opened_by_name_and_is_given_back() {
    const SCRIPT: &str = "read line </dev/stdin && echo out-$line >/dev/stdout &&
                          echo err-$line >/dev/stderr && chmod 666 /dev/stdin";
    with_accounts(|ctx| {
        let check = |launch| {
            let mut terminal = Pty::open();
            let before = permissions_of(&terminal);
            terminal.enter("typed");
            let mut run = terminal.attach(launch).start();
            terminal.expect("out-typed");
            terminal.expect("err-typed");
            assert_eq!(run.await_exit(), Exited(0));
            assert_eq!(permissions_of(&terminal), before);
        };
        check(ctx.run_sh("--user app", SCRIPT));
        if one_containment(ctx.setting) {
            check(ctx.run_sh("--sandbox --user app", SCRIPT));
            let holder = ctx.hold("--user app");
            check(ctx.exec_sh("", SCRIPT));
            holder.stop();
        }
    });
}

#[test]
fn roots_terminal_is_given_back_when_the_supervisor_is_killed() {
    with_accounts(|ctx| {
        let terminal = Pty::open();
        let before = permissions_of(&terminal);
        let launch = ctx.run("--user app -- fixture app");
        let mut run = terminal.attach(launch).start_until_ready(&["app"]);
        assert_eq!(permissions_of(&terminal).0, 1000);
        let supervisor = processes::await_named(processes::SUPERVISOR);
        processes::signal(supervisor, libc::SIGKILL);
        assert_eq!(run.await_exit(), Exited(125));
        assert_eq!(permissions_of(&terminal), before);
    });
}

#[test]
fn another_users_terminal_is_not_given_away() {
    with_accounts(|ctx| {
        let mut terminal = Pty::open();
        fchown(terminal.open_slave(), Some(77), None).unwrap();
        let launch = ctx.run_sh("--user app", "stat -Lc owner-%u /dev/stdin");
        let run = terminal.attach(launch).start();
        terminal.expect("owner-77");
        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(permissions_of(&terminal).0, 77);
    });
}

#[test]
fn signals_and_the_stop_reach_the_command() {
    with_accounts(|ctx| {
        let run = ctx
            .run("--user app --grace 1h -- fixture app --exit 3")
            .start_until_ready(&["app"]);
        signal_and_await(ctx, &run, SIGHUP, &["app"]);
        signal_and_await(ctx, &run, SIGINT, &["app"]);
        assert_eq!(run.stop().ending, Exited(3));
        assert_eq!(ctx.signals("app"), [SIGHUP, SIGINT, SIGTERM]);
    });
}

#[test]
fn an_ordinary_user_can_only_stay_who_they_are() {
    only_where(
        |setting| setting.user == User::Ordinary,
        |ctx| {
            let own = format!(
                "{}:{}",
                rustix::process::getuid().as_raw(),
                rustix::process::getgid().as_raw()
            );
            assert_eq!(
                ctx.run(&format!("--user {own} true")).finish().ending,
                Exited(0)
            );
            let outcome = ctx.run("--user 0:0 touch ran").finish();
            assert_eq!((outcome.ending, ctx.exists("ran")), (Exited(125), false));
            assert!(outcome.stderr.contains("takes root"), "{}", outcome.stderr);
        },
    );
}
