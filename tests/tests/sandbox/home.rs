//! The throwaway home. Every file here is the test's own.

use boundary_tests::*;

use crate::host::*;

#[test]
fn it_shows_only_toolchains_and_throws_writes_away() {
    on_a_host(|host| {
        host.make(
            "@/home/notes @/home/.ssh/key @/home/.cargo/bin/tool @/home/.cargo/credentials.toml",
        );
        assert_eq!(
            host.allows("", "list:@/home read:@/home/.cargo/bin/tool"),
            [".cargo .gitconfig", "host"]
        );
        host.refuses(
            "",
            "read:@/home/notes read:@/home/.ssh/key read:@/home/.cargo/credentials.toml",
        );

        host.allows("", "write:@/home/new");
        if host.has("sandbox-overlay") {
            assert_eq!(
                host.allows(
                    "",
                    "write:@/home/.cargo/bin/tool read:@/home/.cargo/bin/tool"
                )[1],
                "host+"
            );
        }
        assert!(!host.exists("@/home/new"));
        assert_eq!(host.read("@/home/.cargo/bin/tool"), "host");
    });
}

#[test]
fn a_credential_file_stays_out_however_its_folder_comes_in() {
    on_a_host(|host| {
        host.make("@/cargo/credentials.toml @/cargo/tool @/moved/credentials.toml");
        host.link("@/home/.cargo", "@/cargo");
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
    on_a_host_as(User::Ordinary, |host| {
        host.mount_tmpfs("@/home/.cargo/registry");
        host.make("@/home/.cargo/tool @/home/.cargo/credentials.toml");
        let found = host.allows(
            "--report report.json",
            "read:@/home/.cargo/tool read:@/home/.cargo/credentials.toml",
        );
        assert_eq!(found, ["host", ""]);
        assert_eq!(host.sandbox_report()["missing"][0]["layer"], "overlay");
        host.refuses("", "write:@/home/.cargo/tool");
        host.refuses("--write /", "write:@/home/.cargo/tool");
        host.rejects("--sandbox --overlay @/home/.cargo", "overlay");
    });
}

#[test]
fn write_and_hide_reach_the_toolchains_below_them() {
    on_a_host(|host| {
        host.make("@/home/.local/bin/tool");
        host.allows("--write @/home/.local", "write:@/home/.local/bin/installed");
        assert!(host.exists("@/home/.local/bin/installed"));
        host.refuses("--hide @/home/.local", "read:@/home/.local/bin/tool");
    });
}

#[test]
fn only_the_identity_is_taken_from_the_git_configuration() {
    on_a_host(|host| {
        host.write(
            "@/home/.gitconfig",
            "[user]\n name = A Tester\n[http]\n extraHeader = made-up-token\n",
        );
        assert_eq!(
            host.sh("--sandbox", "cat ~/.gitconfig").succeeds(),
            "[user]\n\tname = A Tester\n"
        );
    });
}

#[test]
fn the_accounts_home_is_hidden_whatever_the_variable_says() {
    on_a_host(|host| {
        if !host.exists("/etc/passwd") {
            return skip("there is no /etc/passwd");
        }
        host.make("@/account/notes @/account/.cargo/tool");
        host.refuses("", "read:@/account/notes");
        host.allows("", "read:@/account/.cargo/tool");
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
    on_a_host_as(User::Root, |host| {
        host.make("@/home/notes");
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
