//! Tests that the state folder is private, works at any path, and copes with a full disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use boundary_tests::*;
use libc::SIGTERM;
use rustix::mount::{MountFlags, mount};

#[test]
fn a_file_of_the_users_that_is_called_workspace_stays() {
    only_where(one_containment, |ctx| {
        ctx.unwrapped("mkdir -m 700 state").output();
        ctx.write("state/workspace", "mine");
        ctx.hold("").stop();
        assert_eq!(ctx.read("state/workspace"), "mine");
    });
}

#[test]
fn the_folder_is_made_private_but_one_with_other_files_is_left_alone() {
    everywhere(|ctx| {
        let mode = |name| fs::metadata(ctx.path(name)).unwrap().permissions().mode() & 0o777;
        for name in ["state", "shared"] {
            fs::create_dir(ctx.path(name)).unwrap();
            fs::set_permissions(ctx.path(name), Permissions::from_mode(0o755)).unwrap();
        }
        ctx.hold("").stop();
        assert_eq!(mode("state"), 0o700);

        ctx.touch("shared/notes");
        ctx.hold_command("--state shared")
            .finish_client()
            .assert_refused("other files");
        assert_eq!((mode("shared"), ctx.exists("shared/lock")), (0o755, false));
    });
}

#[test]
fn a_path_longer_than_a_socket_address_works() {
    everywhere(|ctx| {
        let place = format!(
            "--state {}",
            ctx.path(&vec!["long".repeat(50); 5].join("/")).display()
        );
        let client = |subcommand: &str, words: &str| {
            ctx.unwrapped(&format!("boundary {subcommand} {place} {words}"))
        };
        let boundary = ctx.hold_command(&place).start();
        await_that("the boundary to be live", || {
            client("status", "").finish_client().ending == Exited(0)
        });
        assert_eq!(client("exec", "echo hello").output(), "hello\n");
        client("stop", "").output();
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

#[test]
fn a_stopped_folder_starts_again_and_keeps_the_previous_report() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.client("stop", "").output();
        boundary.finish();
        assert!(ctx.exists("state/stop"));

        let successor = ctx.hold("");
        ctx.exec("true").output();
        assert!(!ctx.exists("state/report.json"));
        assert_eq!(
            ctx.report_in("state/report.previous.json").cause,
            "stop_file"
        );
        successor.stop();
        assert_eq!(ctx.state_report().cause, "signal");
    });
}

#[test]
fn a_folder_that_was_named_by_mistake_is_left_as_it_is() {
    everywhere(|ctx| {
        let mistakes: [(u32, &[(&str, &str)]); 9] = [
            (0o755, &[("lock/held", ""), ("utmp", "")]),
            (0o755, &[("lock", ""), ("notes", "mine")]),
            (0o1777, &[]),
            (0o700, &[("control", "mine")]),
            (0o700, &[("stop", "mine")]),
            (0o700, &[("lock", "mine")]),
            (0o700, &[("lock", ""), ("stop/script", "mine")]),
            (0o700, &[("report.json", "mine")]),
            (0o700, &[("jobs/1.json", "mine")]),
        ];
        for (mode, files) in mistakes {
            fs::create_dir(ctx.path("state")).unwrap();
            for (name, text) in files {
                ctx.write(&format!("state/{name}"), text);
            }
            fs::set_permissions(ctx.path("state"), Permissions::from_mode(mode)).unwrap();
            let listing = || ctx.unwrapped("find state -printf %p,%m,%s,%i;").output();
            let before = listing();
            ctx.hold_command("")
                .finish_client()
                .assert_refused("name a new or empty folder");
            assert_eq!(listing(), before);
            ctx.remove_state();
        }
    });
}

#[test]
fn a_boundary_whose_lock_or_folder_is_removed_stops() {
    everywhere(|ctx| {
        for removal in ["rm state/lock", "rm -r state"] {
            let boundary = ctx.hold("--grace 1h --report report.json");
            ctx.start_job("", "exec fixture app");
            ctx.await_ready("app");
            ctx.unwrapped(removal).output();
            let outcome = boundary.finish();
            assert!(
                outcome.ending == Exited(0) && outcome.stderr.contains("lock was removed"),
                "{outcome:?}"
            );
            assert!(ctx.finished("app") && !ctx.exists("state/report.json"));
            assert_eq!(ctx.report().cause, "stop_file");
            ctx.unwrapped("rm app.ready app.log").output();
        }
    });
}

fn mount_small_disk(ctx: &TestContext) {
    fs::create_dir(ctx.path("state")).unwrap();
    mount(
        "small",
        ctx.path("state"),
        "tmpfs",
        MountFlags::empty(),
        c"size=64k,nr_inodes=32,mode=700",
    )
    .unwrap();
}

fn use_up_blocks(ctx: &TestContext) {
    fs::write(ctx.path("state/filler"), [0; 128 * 1024]).unwrap_err();
}

fn use_up_inodes(ctx: &TestContext) {
    for number in 0..32 {
        if File::create(ctx.path(&format!("state/filler{number}"))).is_err() {
            return;
        }
    }
    panic!("the disk still has inodes");
}

#[test]
fn a_full_disk_is_named_and_prevents_neither_a_command_nor_a_stop() {
    everywhere(|ctx| {
        mount_small_disk(ctx);
        let boundary = ctx.hold("--grace 1h");
        let client = ctx.exec("fixture app").start_until_ready(&["app"]);
        use_up_blocks(ctx);
        use_up_inodes(ctx);

        assert_eq!(ctx.exec("echo hello").output(), "hello\n");
        ctx.exec("--detach touch ran")
            .finish_client()
            .assert_refused("No space left");
        ctx.exec_sh("--leftovers keep", "sleep 999 &")
            .finish_client()
            .assert_refused("No space left");
        assert!(!ctx.exists("ran") && processes::named("sleep").is_empty());

        let stop = ctx.client("stop", "").finish_client();
        assert!(
            stop.ending == Exited(0) && stop.stderr.contains("No space left"),
            "{stop:?}"
        );
        client.finish_client().success();
        assert_eq!(ctx.signals("app"), [SIGTERM]);
        boundary.finish_client().assert_refused("No space left");
        ctx.hold_command("")
            .finish_client()
            .assert_refused("No space left");
        processes::await_none();
    });
}

#[test]
fn a_job_whose_log_fills_the_disk_runs_on_and_its_report_says_so() {
    everywhere(|ctx| {
        mount_small_disk(ctx);
        let boundary = ctx.hold("");
        let job = ctx.start_job("--report report.json", "seq 100000 && exec fixture app");
        ctx.await_ready("app");
        ctx.client("stop", &format!("--job {job}")).output();
        assert!(ctx.finished("app"));
        assert!(
            ctx.report()
                .error
                .is_some_and(|error| error.contains("No space left"))
        );
        boundary.stop();
    });
}
