//! Checks what a sandbox makes read-only, writable, private and hidden by default.

use std::fs;

use boundary_tests::*;
use rustix::mount::{MountPropagationFlags, mount_change};

use crate::fake_host::*;

/// Makes mounts propagate between the test's namespace and its copies, as they do under systemd.
fn share_all_mounts() {
    mount_change(
        "/",
        MountPropagationFlags::SHARED | MountPropagationFlags::REC,
    )
    .unwrap();
}

#[test]
fn the_host_is_read_only_submounts_included() {
    with_fake_host(|host| {
        host.mount_tmpfs("@/disk");
        host.create_files("@/file @/disk/file @/spare");
        host.symlink("link", "@/file");
        assert_eq!(
            host.assert_allowed("", "read:@/file read:@/disk/file read:link"),
            ["host"; 3]
        );
        host.assert_denied(
            "",
            "write:@/file write:@/new write:@/disk/file write:link mkdir:@/folder",
        );
        host.assert_denied("", "chmod:@/file rename:@/file remove:@/spare");
    });
}

#[test]
fn a_fifo_in_a_read_only_folder_cannot_be_written() {
    with_fake_host(|host| {
        let _reader = host.ctx.fifo(&host.expand("@/fifo"));
        host.assert_denied("", "write:@/fifo");
    });
}

#[test]
fn the_working_directory_is_writable_in_tmp_and_outside_it() {
    with_fake_host(|host| {
        host.mount_tmpfs("disk");
        host.assert_allowed("", "write:file mkdir:folder rename:folder write:disk/file");
        assert_eq!([host.read("file"), host.read("disk/file")], ["+"; 2]);

        host.mkdir("@/project");
        host.attempt("--sandbox --cwd @/project", "write:file")
            .all_succeed();
        assert_eq!(host.read("@/project/file"), "+");
    });
}

#[test]
fn a_file_can_be_linked_into_another_folder() {
    with_fake_host(|host| {
        // Unlike `mv`, `ln` does not fall back on a copy.
        host.sh(
            "--sandbox",
            "for top in . /tmp ~; do cd $top; mkdir a b; touch a/file; ln a/file b; done",
        )
        .succeeds();
    });
}

#[test]
fn the_root_and_the_home_are_refused_as_working_directory_without_write() {
    with_fake_host(|host| {
        host.mkdir("@/out");
        for folder in ["/", "@/home"] {
            host.assert_start_refused(&format!("--sandbox --cwd {folder}"), "--write");
            host.run("--sandbox -- true")
                .in_folder(&host.expand(folder))
                .finish_client()
                .assert_refused("--write");
            host.assert_allowed(&format!("--cwd {folder} --write @/out"), "write:@/out/file");
        }
        host.assert_denied("--cwd / --write @/out", "write:@/file");
        host.assert_allowed("--cwd @/home --write @/home", "write:kept");
        assert!(host.exists("@/home/kept"));
    });
}

#[test]
fn tmp_and_shm_are_private_and_run_is_hidden() {
    with_fake_host(|host| {
        host.mount_tmpfs("/run");
        host.mount_tmpfs("/dev/shm");
        host.create_files("/run/file /dev/shm/file ../beside");
        host.assert_denied("", "read:/run/file read:/dev/shm/file write:/run/new");
        if host.ctx.folder().starts_with("/tmp") {
            host.assert_denied("", "read:../beside");
        }
        // The scratch folder's name is unique, so no other test uses this name in the shared
        // `/tmp`.
        let working_folder = host.ctx.folder();
        let scratch_name = working_folder.parent().unwrap().file_name().unwrap();
        let in_tmp = format!("/tmp/{}.new", scratch_name.display());
        host.assert_allowed(
            "",
            &format!("write:{in_tmp} write:/dev/shm/new read:{in_tmp}"),
        );
        assert!(!host.exists(&in_tmp) && !host.exists("/dev/shm/new"));
    });
}

#[test]
fn dev_is_minimal_and_works() {
    with_fake_host(|host| {
        let listed = host
            .assert_allowed("", "list:/dev write:/dev/null pty")
            .remove(0);
        assert_eq!(
            listed,
            "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
        );
        assert_eq!(
            host.sh("--sandbox", "head -c 5 /dev/urandom | wc -c")
                .succeeds()
                .trim(),
            "5"
        );
        host.sh("--sandbox", "echo said >/dev/stdout")
            .redirect(&host.expand(">@/log"))
            .succeeds();
        assert_eq!(host.read("@/log"), "said\n");
    });
}

#[test]
fn a_mount_that_the_host_makes_later_is_not_writable() {
    with_fake_host(|host| {
        share_all_mounts();
        let script = host
            .expand(": >app.ready; until [ -e go ]; do sleep 0.01; done; exec chmod 700 @/late");
        let run = host.sh("--sandbox", &script).start_until_ready(&["app"]);
        host.mount_tmpfs("@/late");
        host.create_files("go");
        assert!(run.finish().stderr.contains("Read-only"));
    });
}

#[test]
fn no_mount_and_no_file_is_left_on_the_host() {
    with_fake_host(|host| {
        share_all_mounts();
        host.create_files("@/home/.cargo/credentials.toml @/cache/file @/secret/file");
        let state = || {
            (
                fs::read_to_string("/proc/thread-self/mountinfo").unwrap(),
                host.command("find @ .").output(),
            )
        };
        let before = state();
        let script = "touch ~/new ~/.cargo/new /tmp/new; echo ready; exec sleep 3600";
        let mut run = host
            .sh("--sandbox --overlay @/cache --hide @/secret", script)
            .start();
        run.await_that("the command", |run| run.stdout.text() == "ready\n");
        assert_eq!(state(), before);
        assert_eq!(run.stop().ending, Killed(libc::SIGTERM));
        assert_eq!(state(), before);
    });
}
