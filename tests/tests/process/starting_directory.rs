//! Tests that no layer keeps the starting directory busy once the command has left it.

use std::fs;

use boundary_tests::*;
use rustix::mount::{UnmountFlags, unmount};

use crate::mount_disk;

const IN_DISK: &str = r#"cd disk && exec "$@""#;
const LEAVE: &str = "cd .. && exec fixture app";

#[track_caller]
fn await_release(ctx: &TestContext) {
    // A layer in a mount namespace of its own would not make the unmount fail, and yet would keep
    // the file system in use.
    await_that("every process to leave the directory", || {
        processes::all().iter().all(|process| {
            let cwd = fs::read_link(format!("/proc/{}/cwd", process.pid));
            cwd.is_ok_and(|cwd| cwd != ctx.path("disk"))
        })
    });
    unmount(ctx.path("disk"), UnmountFlags::empty()).expect("nothing holds the disk");
}

#[test]
fn a_run_releases_it_and_keeps_its_relative_paths() {
    everywhere(|ctx| {
        mount_disk(ctx, "tmpfs", "");
        let paths = "--report ../report.json --events ../events.jsonl --stop-file ../stop";
        let launch = ctx.run_sh(paths, LEAVE).called_by_sh(IN_DISK);
        let run = launch.start_until_ready(&["app"]);
        await_release(ctx);
        ctx.touch("stop");
        run.finish();
        assert_eq!(ctx.report().cause, "stop_file");
    });
}

#[test]
fn hold_and_exec_release_it() {
    everywhere(|ctx| {
        mount_disk(ctx, "tmpfs", "");
        let hold = ctx.hold_command("--state ../state");
        let hold = hold.called_by_sh(IN_DISK).start();
        ctx.await_live();
        let client = ctx.unwrapped("boundary exec --state ../state -- sh -c");
        let client = client.args([LEAVE]).called_by_sh(IN_DISK);
        let client = client.start_until_ready(&["app"]);
        await_release(ctx);
        client.signal(libc::SIGTERM);
        client.finish_client();
        assert_eq!(hold.stop().ending, Exited(0));
    });
}
