//! Checks overlays on folders that have mounts below them, and changes that replace a folder.

use boundary_tests::*;
use rustix::mount::mount_bind;

use crate::fake_host::*;
use crate::kernel_probes;

#[test]
fn root_sees_the_mounts_below_an_overlay() {
    with_fake_host_as(User::Root, |host| {
        host.mount_tmpfs("@/home/.cargo/disk");
        host.mount_tmpfs("@/home/.cargo/disk/inner");
        host.create_files("@/file @/home/.cargo/disk/inner/file @/home/.cargo/disk/secret");
        for name in ["@/home/.cargo/bound", "@/home/.cargo/credentials.toml"] {
            host.write(name, "covered");
            mount_bind(host.expand("@/file"), host.expand(name)).unwrap();
        }
        let file = "@/home/.cargo/disk/inner/file";
        let actions = format!("write:{file} read:{file} read:@/home/.cargo/bound");
        for options in ["", "--overlay @/home/.cargo"] {
            assert_eq!(
                host.assert_allowed(options, &actions),
                ["", "host+", "host"]
            );
            host.attempt(&format!("--sandbox {options}"), "write:@/home/.cargo/bound")
                .all_fail();
        }
        assert_eq!(host.read(file), "host");
        host.assert_denied("", "read:@/home/.cargo/credentials.toml");
        let secret = "@/home/.cargo/disk/secret";
        assert_eq!(
            host.assert_allowed(&format!("--hide {secret}"), &format!("read:{secret}")),
            [""]
        );
    });
}

#[test]
fn an_ordinary_user_is_told_which_mount_prevents_an_overlay() {
    with_fake_host_as(User::Ordinary, |host| {
        host.mount_tmpfs("@/home/.cargo/a disk");
        host.write("@/home/.cargo/a disk/file", "host");
        host.assert_start_refused("--sandbox --overlay @/home/.cargo", "@/home/.cargo/a disk");
        let read = host.sh("--sandbox --report report.json", "cat ~/.cargo/*/file");
        assert_eq!(read.succeeds(), "host");
        let reason = host.sandbox_report()["missing"][0]["reason"].to_string();
        assert!(reason.contains(".cargo/a disk"), "{reason}");
    });
}

#[test]
fn a_folder_can_be_replaced_or_else_that_fails_and_is_reported() {
    with_fake_host(|host| {
        host.create_files("@/home/.cargo/old/file @/home/.cargo/file @/home/.cargo/credentials");
        let script = "cd ~/.cargo; rm file; echo *
                      if { rm -r old && mkdir old; } 2>/dev/null; then find old; else echo failed; fi";
        let output = host.sh("--sandbox --report report.json", script).succeeds();
        let is_reported = host.sandbox_report()["missing"][0]["layer"] == "overlay";
        if kernel_probes::can_replace_folder_in_overlay(host) {
            assert_eq!((output.as_str(), is_reported), ("old\nold\n", false));
        } else {
            assert_eq!((output.as_str(), is_reported), ("old\nfailed\n", true));
        }
        assert_eq!(host.read("@/home/.cargo/old/file"), "host");
    });
}
