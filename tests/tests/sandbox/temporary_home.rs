//! Checks the sandbox's temporary home. Every file that these tests touch is their own.

use boundary_tests::*;

use crate::fake_host::*;
use crate::kernel_probes;

#[test]
fn the_home_shows_only_toolchains_and_discards_writes() {
    with_fake_host(|host| {
        host.create_files("@/home/notes @/home/.ssh/key");
        host.create_files("@/home/.cargo/bin/tool @/home/.cargo/credentials.toml");
        assert_eq!(
            host.assert_allowed("", "list:@/home read:@/home/.cargo/bin/tool"),
            [".cargo", "host"]
        );
        host.assert_denied(
            "",
            "read:@/home/notes read:@/home/.ssh/key read:@/home/.cargo/credentials.toml",
        );

        host.assert_allowed("", "write:@/home/new");
        if kernel_probes::can_mount_overlay(host) {
            assert_eq!(
                host.assert_allowed(
                    "",
                    "write:@/home/.cargo/bin/tool read:@/home/.cargo/bin/tool"
                )[1],
                "host+"
            );
        } else {
            host.attempt("--sandbox", "write:@/home/.cargo/bin/tool")
                .all_fail();
        }
        assert!(!host.exists("@/home/new"));
        assert_eq!(host.read("@/home/.cargo/bin/tool"), "host");
    });
}

#[test]
fn a_credential_file_is_hidden_however_its_folder_is_exposed() {
    with_fake_host(|host| {
        host.create_files("@/cargo/credentials.toml @/cargo/tool @/moved/credentials.toml");
        host.symlink("@/home/.cargo", "@/cargo");
        let script =
            host.expand("cat ~/.cargo/credentials.toml @/*/credentials.toml 2>/dev/null || :");
        let found = |options| {
            host.sh(options, &script)
                .env("CARGO_HOME", host.expand("@/moved"))
                .succeeds()
        };
        assert_eq!(found(""), "hosthosthost");
        for options in [
            "--sandbox",
            "--sandbox --write @/home/.cargo",
            "--sandbox --read @/home",
        ] {
            assert_eq!(found(options), "", "{options}");
        }
    });
}

#[test]
fn a_cache_that_can_have_no_overlay_is_read_only() {
    with_fake_host_as(User::Ordinary, |host| {
        // The kernel refuses an ordinary user an overlay on a folder that has a mount below it.
        host.mount_tmpfs("@/home/.cargo/registry");
        host.create_files("@/home/.cargo/tool @/home/.cargo/credentials.toml");
        let found = host.assert_allowed(
            "--report report.json",
            "read:@/home/.cargo/tool read:@/home/.cargo/credentials.toml",
        );
        assert_eq!(found, ["host", ""]);
        assert_eq!(host.sandbox_report()["missing"][0]["layer"], "overlay");
        host.assert_denied("", "write:@/home/.cargo/tool");
        host.assert_denied("--write /", "write:@/home/.cargo/tool");
        host.assert_start_refused("--sandbox --overlay @/home/.cargo", "overlay");
    });
}

#[test]
fn write_and_hide_reach_the_toolchains_below_them() {
    with_fake_host(|host| {
        host.create_files("@/home/.local/bin/tool");
        host.assert_allowed("--write @/home/.local", "write:@/home/.local/bin/installed");
        assert!(host.exists("@/home/.local/bin/installed"));
        host.assert_denied("--hide @/home/.local", "read:@/home/.local/bin/tool");
    });
}

#[test]
fn only_known_keys_are_taken_from_the_git_configuration() {
    with_fake_host(|host| {
        host.write(
            "@/home/.gitconfig",
            "[user]\n name = A Tester\n[http]\n extraHeader = made-up-token\n",
        );
        assert_eq!(
            host.sh("--sandbox", "cat ~/.gitconfig").succeeds(),
            "[user]\n\tname = \"A Tester\"\n"
        );
    });
}

#[test]
fn the_accounts_home_is_hidden_whatever_the_variable_says() {
    with_fake_host(|host| {
        if !host.exists("/etc/passwd") {
            return skip("there is no /etc/passwd");
        }
        host.create_files("@/account/notes @/account/.cargo/tool");
        host.assert_denied("", "read:@/account/notes");
        host.assert_allowed("", "read:@/account/.cargo/tool");
        let script = "echo $HOME; ls ~; cat ~/.cargo/tool";
        assert_eq!(
            host.sh("--sandbox", script)
                .called_by("env -u HOME")
                .succeeds(),
            host.expand("@/account\nhost")
        );
    });
}

#[test]
fn a_user_without_a_home_of_their_own_gets_one() {
    with_fake_host_as(User::Root, |host| {
        host.create_files("@/home/notes");
        for user in ["2", "4321"] {
            let script =
                host.expand("touch ~/new; id -u; test -e @/bin/fixture; test ! -e @/home/notes");
            assert_eq!(
                host.sh(&format!("--sandbox --user {user}"), &script)
                    .succeeds(),
                format!("{user}\n")
            );
        }
    });
}
