//! Checks that a sandbox leaves the stop guarantee unchanged, and that `exec` inherits the sandbox.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::fake_host::*;

const TREE_THAT_IGNORES_TERM: &str =
    "fixture app --name stray --stubborn --new-session & exec fixture app --stubborn";

#[test]
fn a_stop_is_graceful_and_then_forced() {
    with_fake_host(|host| {
        let run = host
            .run("--sandbox --grace 1h -- fixture app --name polite --exit 7")
            .start_until_ready(&["polite"]);
        assert_eq!(run.stop().ending, Exited(7));

        let options = "--sandbox --grace 0.2 --stop-file @/stop --report report.json";
        let run = host
            .sh(options, TREE_THAT_IGNORES_TERM)
            .start_until_ready(&["app", "stray"]);
        host.create_files("@/stop");
        assert_eq!(run.finish().ending, Killed(SIGKILL));
        assert!(host.ctx.report().escalated);
        assert_eq!(host.ctx.report().cause, "stop_file");
        assert_eq!(
            host.run("--sandbox --timeout 0.1 -- sleep 3600")
                .finish()
                .ending,
            Exited(124)
        );
    });
}

#[test]
fn the_tree_ends_whichever_layer_is_killed() {
    with_fake_host(|host| {
        for (layer, cause) in [
            (processes::LAUNCHER, "launcher_lost"),
            (processes::BOUNDARY, "supervisor_lost"),
            (processes::SUPERVISOR, "supervisor_lost"),
        ] {
            host.ctx.clear();
            let run = host
                .sh("--sandbox --report report.json", TREE_THAT_IGNORES_TERM)
                .start_until_ready(&["app", "stray"]);
            processes::signal(processes::await_named(layer), SIGKILL);
            run.finish_without_parent();
            assert_eq!(host.ctx.report().cause, cause);
        }
    });
}

#[test]
fn a_boundary_runs_inside_a_sandbox() {
    with_fake_host(|host| {
        assert_eq!(
            host.sh("--sandbox -- boundary run", "sleep 3600 & echo ran")
                .succeeds(),
            "ran\n"
        )
    });
}

/// Starts `boundary hold`, and waits until it accepts commands.
fn hold<'ctx>(host: &FakeHost<'ctx>, options: &str) -> Run<'ctx> {
    let boundary = host
        .command(&format!("boundary hold --state state {options}"))
        .start();
    host.ctx.await_live();
    boundary
}

/// Prepares a `boundary exec` for the boundary that [`hold`] started.
fn exec<'ctx>(host: &FakeHost<'ctx>, words: &str) -> Launch<'ctx> {
    host.command(&format!("boundary exec --state state {words}"))
}

#[test]
fn every_exec_is_confined() {
    with_fake_host(|host| {
        host.create_files("@/home/notes");
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let attempt = format!(
            "fixture attempt write:@/file read:@/home/notes read:state/events.jsonl \
             keyring tcp:{port}"
        );
        let inherited = || {
            let launch = exec(host, "--env GIVEN=given -- sh -c")
                .args(["echo $TOKEN $GIVEN; cat 2>/dev/null <&7"]);
            launch
                .env("TOKEN", "made-up")
                .redirect(&host.expand("7<@/home/notes"))
                .finish_client()
                .stdout
        };

        let boundary = hold(host, "--sandbox");
        exec(host, &attempt).all_fail();
        assert_eq!(inherited(), "given\n");
        assert_eq!(boundary.stop().ending, Exited(0));

        let boundary = hold(host, "");
        exec(host, &attempt).all_succeed();
        assert_eq!(inherited(), "made-up given\nhost");
        boundary.stop();
    });
}

#[test]
fn execs_share_one_sandbox_and_stop_independently() {
    with_fake_host(|host| {
        let boundary = hold(host, "--sandbox --grace 1h");
        exec(
            host,
            "fixture attempt write:/tmp/shared write:@/home/shared write:kept",
        )
        .all_succeed();
        exec(
            host,
            "fixture attempt read:/tmp/shared read:@/home/shared read:kept",
        )
        .in_folder(".")
        .all_succeed();
        exec(host, "--detach -- fixture app").succeeds();
        host.ctx.await_ready("app");
        assert_eq!(
            exec(
                host,
                &format!(
                    "--timeout {} --report report.json -- sleep 3600",
                    time_to_start()
                )
            )
            .finish_client()
            .ending,
            Exited(124)
        );
        assert_eq!(host.sandbox_report()["mode"], "default");
        assert_eq!(host.ctx.signals("app"), [0; 0]);
        assert_eq!(boundary.stop().ending, Exited(0));
        assert_eq!(host.ctx.signals("app"), [SIGTERM]);
    });
}

#[test]
fn one_exec_cannot_widen_the_rules_of_the_next() {
    with_fake_host(|host| {
        host.mkdir("@/home/way/out");
        let _reader = host.ctx.fifo(&host.expand("@/fifo"));
        let boundary = hold(host, "--sandbox --write @/home/way/out");
        exec(host, "sh -ec")
            .args(["cd; mv way old; mkdir way; ln -s / way/out"])
            .succeeds();
        exec(host, "fixture attempt write:@/fifo").all_fail();
        boundary.stop();
    });
}
