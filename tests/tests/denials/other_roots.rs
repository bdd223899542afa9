//! Checks the flags where paths do not simply show the host: mounts, workspaces and other roots.

use std::path::Path;

use boundary_tests::image::Image;

use crate::fake_host::*;

#[test]
fn a_read_only_mount_is_cured_by_a_writable_one() {
    with_fake_host(|host| {
        host.create_files("@/home/data/file");
        for (script, flags) in [
            (
                "echo >/tmp/in/file",
                "--mount @/home/data/file:/tmp/in/file",
            ),
            ("echo >/tmp/in/new", "--mount @/home/data:/tmp/in"),
        ] {
            host.assert_cured_by("--mount @/home/data:/tmp/in:ro", script, flags);
        }
    });
}

#[test]
fn no_flag_takes_a_change_past_the_review_of_a_workspace() {
    with_fake_host(|host| {
        host.create_files("@/home/data/file @/shown/file");
        for (workspace, script, flags) in [
            ("a", "cat ~/data/file", "--read @/home/data/file"),
            ("b", "echo >~/data/new", "--overlay @/home/data"),
            ("c", "echo >@/shown/file", "--overlay @/shown"),
        ] {
            host.assert_cured_by(&format!("--workspace {workspace}"), script, flags);
        }
        assert_eq!(host.read("@/shown/file"), "host");
        assert!(!host.exists("@/home/data/new"));
    });
}

#[test]
fn in_another_root_only_the_callers_own_files_are_missed() {
    with_fake_host(|host| {
        host.create_files("@/home/data/file @/home/.tool/settings @/shown/file");
        let root = Image::empty().with_busybox();
        root.write_folder(Path::new(&host.expand("@/root")));
        for options in ["--root @/root", "--image @/root"] {
            host.assert_cured_by(options, "cat @/home/data/file", "--read @/home/data/file");
            let script = "cat @/shown/file /usr/bin/env || :";
            host.assert_nothing_denied(options, script);
        }
        // An image has a home of its own, so its tools cannot mean the host's settings.
        host.assert_nothing_denied("--image @/root", "cat @/home/.tool/settings || :");
        host.assert_cured_by("--root @/root", "echo >/bin/new", "--overlay /");
    });
}
