//! Checks that the program still opens a state folder and a policy file of the release.
//!
//! `boundary/tests/formats.rs` checks the same samples against the types and the schemas.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use boundary_tests::*;

use crate::superset::assert_superset;

fn restore_state_folder(ctx: &TestContext) {
    let files = samples![
        "state/events.jsonl",
        "state/report.json",
        "state/jobs/1.json",
        "state/jobs/1.log",
        "state/jobs/2.json",
        "state/jobs/2.log",
    ];
    for (name, text) in files {
        ctx.write(name, text);
    }
    ctx.touch("state/lock");
    fs::set_permissions(ctx.path("state"), Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_state_folder_gives_the_answers_that_the_release_gave() {
    only_where(one_containment, |ctx| {
        restore_state_folder(ctx);
        for (subcommand, words, status, released) in [
            ("status", "--json", 3, stored!("samples/status-ended.json")),
            ("wait", "--json", 0, stored!("samples/wait.json")),
            (
                "wait",
                "--json --job 1",
                4,
                stored!("samples/wait-job.json"),
            ),
        ] {
            let answer = ctx.client(subcommand, words).finish_client();
            assert_eq!(answer.ending, Exited(status), "{subcommand} {words}");
            assert_superset(subcommand, &answer.stdout, released);
        }

        let timeline = ctx.client("logs", "").output();
        let events = stored!("samples/state/events.jsonl");
        assert_eq!(timeline.lines().count(), events.lines().count());

        // The release moves the older part of a long log to this name.
        ctx.write("state/jobs/2.log.1", "older\n");
        assert_eq!(ctx.job_log(2), "older\nsecond\n");
    });
}

#[test]
fn a_new_boundary_takes_over_a_state_folder_and_reuses_no_job_id() {
    only_where(one_containment, |ctx| {
        restore_state_folder(ctx);
        let boundary = ctx.hold("");
        assert!(ctx.start_job("", "true") > 2);
        assert_eq!(
            ctx.read("state/report.previous.json"),
            stored!("samples/state/report.json")
        );
        assert_eq!(boundary.stop().ending, Exited(0));
    });
}

/// Makes a root with the machine's programs, and a file by which to recognize it.
fn create_root(ctx: &TestContext) {
    ctx.write("config/rootfs/marker", "root\n");
    ctx.touch("config/rootfs/var/cache/entry");
    ctx.import(Path::new("/usr"), "config/rootfs/usr");
    for name in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), ctx.path("config/rootfs").join(name)).unwrap();
    }
}

#[test]
fn every_key_of_a_policy_file_takes_effect() {
    only_where(one_containment, |ctx| {
        create_root(ctx);
        ctx.write("config/policy.toml", stored!("policy.toml"));
        ctx.write("home/data/file", "read\n");
        ctx.write("config/.env", "hidden\n");
        ctx.write("descriptor", "keep-fd\n");
        ctx.touch("config/out/file");
        ctx.touch("project/file");
        let script = r#"
            cat /marker ~/data/file ../config/.env - <&3
            echo "$MODE $https_proxy"
            echo write >../config/out/file
            echo overlay >/var/cache/entry && cat /var/cache/entry
            readlink /proc/self/ns/net"#;
        let outcome = ctx
            .run_sh("--policy ../config/policy.toml --read ../config", script)
            .env("HOME", ctx.path("home"))
            .env("https_proxy", "keep-env")
            .called_by_sh(r#"cd project && exec "$@" 3<../descriptor"#)
            .finish();
        let network = fs::read_link("/proc/self/ns/net").unwrap();
        let expected = format!(
            "root\nread\nkeep-fd\ntest keep-env\noverlay\n{}\n",
            network.display()
        );
        assert_eq!(outcome.stdout, expected);
        assert_eq!(ctx.read("config/out/file"), "write\n");
        assert_eq!(ctx.read("config/rootfs/var/cache/entry"), "");
        assert!(
            ctx.read("project/report.json")
                .contains(r#""mode":"best-effort""#)
        );
    });
}
