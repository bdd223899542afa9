//! The state folder: private, at any path, and on a disk that may be full.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use boundary_tests::*;
use libc::SIGTERM;
use rustix::mount::{MountFlags, mount};

#[test]
fn the_folder_is_made_private_but_one_with_other_files_is_left_alone() {
    everywhere(|lab| {
        let mode = |name| fs::metadata(lab.path(name)).unwrap().permissions().mode() & 0o777;
        for name in ["state", "shared"] {
            fs::create_dir(lab.path(name)).unwrap();
            fs::set_permissions(lab.path(name), Permissions::from_mode(0o755)).unwrap();
        }
        lab.hold("").stop();
        assert_eq!(mode("state"), 0o700);

        lab.touch("shared/notes");
        lab.holder("--state shared")
            .reply()
            .assert_refused("other files");
        assert_eq!((mode("shared"), lab.exists("shared/lock")), (0o755, false));
    });
}

#[test]
fn a_path_longer_than_a_socket_address_works() {
    everywhere(|lab| {
        let place = format!(
            "--state {}",
            lab.path(&vec!["long".repeat(50); 5].join("/")).display()
        );
        let client = |subcommand: &str, words: &str| {
            lab.unwrapped(&format!("boundary {subcommand} {place} {words}"))
        };
        let boundary = lab.holder(&place).start();
        await_that("the boundary to be live", || {
            client("status", "").reply().ending == Exited(0)
        });
        assert_eq!(client("exec", "echo hello").output(), "hello\n");
        client("stop", "").output();
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

#[test]
fn a_stopped_folder_starts_again_and_keeps_the_last_evidence() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        lab.client("stop", "").output();
        boundary.finish();
        assert!(lab.exists("state/stop"));

        let successor = lab.hold("");
        lab.exec("true").output();
        assert!(!lab.exists("state/report.json"));
        assert_eq!(
            lab.report_in("state/report.previous.json").cause,
            "stop_file"
        );
        successor.stop();
        assert_eq!(lab.state_report().cause, "signal");
    });
}

#[test]
fn a_folder_that_was_named_by_mistake_is_left_as_it_is() {
    everywhere(|lab| {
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
            fs::create_dir(lab.path("state")).unwrap();
            files
                .iter()
                .for_each(|(name, text)| lab.write(&format!("state/{name}"), text));
            fs::set_permissions(lab.path("state"), Permissions::from_mode(mode)).unwrap();
            let listing = || lab.unwrapped("find state -printf %p,%m,%s,%i;").output();
            let before = listing();
            lab.holder("")
                .reply()
                .assert_refused("name a new or empty folder");
            assert_eq!(listing(), before);
            lab.remove_state();
        }
    });
}

#[test]
fn a_boundary_whose_lock_or_folder_is_removed_stops() {
    everywhere(|lab| {
        for removal in ["rm state/lock", "rm -r state"] {
            let boundary = lab.hold("--grace 1h --report report.json");
            lab.start_job("", "exec fixture app");
            lab.await_ready("app");
            lab.unwrapped(removal).output();
            let outcome = boundary.finish();
            assert!(
                outcome.ending == Exited(0) && outcome.stderr.contains("lock was removed"),
                "{outcome:?}"
            );
            assert!(lab.finished("app") && !lab.exists("state/report.json"));
            assert_eq!(lab.report().cause, "stop_file");
            lab.unwrapped("rm app.ready app.log").output();
        }
    });
}

fn mount_small_disk(lab: &Lab) {
    fs::create_dir(lab.path("state")).unwrap();
    mount(
        "small",
        lab.path("state"),
        "tmpfs",
        MountFlags::empty(),
        c"size=64k,nr_inodes=32,mode=700",
    )
    .unwrap();
}

fn use_up_blocks(lab: &Lab) {
    fs::write(lab.path("state/filler"), [0; 128 * 1024]).unwrap_err();
}

fn use_up_inodes(lab: &Lab) {
    assert!(
        (0..32).any(|number| File::create(lab.path(&format!("state/filler{number}"))).is_err())
    );
}

#[test]
fn a_full_disk_is_named_and_prevents_neither_a_command_nor_a_stop() {
    everywhere(|lab| {
        mount_small_disk(lab);
        let boundary = lab.hold("--grace 1h");
        let client = lab.exec("fixture app").start_until_ready(&["app"]);
        use_up_blocks(lab);
        use_up_inodes(lab);

        assert_eq!(lab.exec("echo hello").output(), "hello\n");
        lab.exec("--detach touch ran")
            .reply()
            .assert_refused("No space left");
        lab.exec_sh("--leftovers keep", "sleep 999 &")
            .reply()
            .assert_refused("No space left");
        assert!(!lab.exists("ran") && processes::named("sleep").is_empty());

        let stop = lab.client("stop", "").reply();
        assert!(
            stop.ending == Exited(0) && stop.stderr.contains("No space left"),
            "{stop:?}"
        );
        client.reply().success();
        assert_eq!(lab.signals("app"), [SIGTERM]);
        boundary.reply().assert_refused("No space left");
        lab.holder("").reply().assert_refused("No space left");
        processes::await_none();
    });
}

#[test]
fn a_job_whose_log_fills_the_disk_runs_on_and_its_report_says_so() {
    everywhere(|lab| {
        mount_small_disk(lab);
        let boundary = lab.hold("");
        let job = lab.start_job("--report report.json", "seq 100000 && exec fixture app");
        lab.await_ready("app");
        lab.client("stop", &format!("--job {job}")).output();
        assert!(lab.finished("app"));
        assert!(
            lab.report()
                .error
                .is_some_and(|error| error.contains("No space left"))
        );
        boundary.stop();
    });
}
