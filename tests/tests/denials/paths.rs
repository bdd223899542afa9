//! Checks which paths are listed, and that each flag is the narrowest that works.

use std::os::unix::net::UnixListener;

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn the_flag_for_a_path_is_the_narrowest_that_works() {
    with_fake_host(|host| {
        host.create_files(
            "@/home/data/file @/home/data/other @/home/.config/tool/settings @/home/.tool/a/b \
             @/home/library/Cargo.toml @/home/library/src/auth/mod.rs @/shown/file @/shown/old",
        );
        host.symlink("@/shown/link", "@/home/data/file");
        for (script, flags) in [
            ("cat ~/data/file", "--read @/home/data/file"),
            (
                "cd @/shown; cat ../home/data/file",
                "--read @/home/data/file",
            ),
            ("cat @/shown/link", "--read @/home/data/file"),
            ("ls ~/data", "--read @/home/data"),
            ("cat ~/.config/tool/settings", "--read @/home/.config/tool"),
            ("cat ~/.tool/a/b", "--read @/home/.tool"),
            (
                "cat ~/library/Cargo.toml; cat ~/library/src/auth/mod.rs",
                "--read @/home/library",
            ),
            ("echo >~/data/file", "--write @/home/data/file"),
            ("echo >~/data/new", "--write @/home/data"),
            ("echo >@/shown/file", "--write @/shown/file"),
            ("touch -c @/shown/file", "--write @/shown/file"),
            ("mkdir @/shown/new", "--write @/shown"),
            ("mv @/shown/old @/shown/renamed", "--write @/shown"),
            // A `--read` of the file would keep it read-only within the writable folder.
            (
                "cat ~/data/other || :; echo >~/data/next; rm ~/data/other",
                "--write @/home/data",
            ),
        ] {
            host.assert_cured_by("", script, flags);
        }
    });
}

#[test]
fn a_socket_of_the_host_takes_write() {
    with_fake_host(|host| {
        let _server = UnixListener::bind(host.expand("@/home/socket")).unwrap();
        let script = "fixture attempt unix:@/home/socket | grep ' ok'";
        host.assert_cured_by("", script, "--write @/home/socket");
    });
}

#[test]
fn what_the_sandbox_is_not_to_blame_for_is_not_listed() {
    with_fake_host(|host| {
        host.create_files("@/home/.bashrc @/home/.profile @/home/.cache/tool/old @/shown/file");
        let script = "
            cat ~/missing @/missing /tmp/missing ~/.bashrc ~/.profile || :
            touch ~/missing/file @/missing/file || :
            mkdir -p ~/.cache/tool; echo >~/.cache/tool/new; echo >/tmp/new; echo >new
            cat @/shown/file; ls -l ~ /dev/ /proc/self/ >/dev/null";
        host.assert_nothing_denied("", script);
        if host.ctx.setting.user == User::Ordinary {
            host.create_files("@/home/closed");
            host.command("chmod 0 @/home/closed @/shown/file").output();
            host.assert_nothing_denied("", "cat ~/closed || echo >@/shown/file || :");
        }
    });
}

#[test]
fn no_flag_is_suggested_for_credentials_or_for_what_was_hidden_on_purpose() {
    with_fake_host(|host| {
        host.create_files(
            "@/home/.ssh/id_ed25519 @/home/.netrc @/home/.config/tool/auth/user @/shown/file",
        );
        host.symlink("@/home/harmless", "@/home/.netrc");
        for (options, script, denied) in [
            (
                "",
                "cat ~/.ssh/id_ed25519",
                "read @/home/.ssh/id_ed25519 credentials",
            ),
            ("", "cat ~/.netrc", "read @/home/.netrc credentials"),
            ("", "cat ~/harmless", "read @/home/harmless credentials"),
            (
                "",
                "cat ~/.config/tool/auth/user",
                "read @/home/.config/tool/auth/user credentials",
            ),
            ("--hide @/shown", "cat @/shown/file", "read @/shown/file"),
            (
                "--hide @/shown/file",
                "cat @/shown/file",
                "read @/shown/file",
            ),
            // Only a flag for the folder that holds the home would allow this.
            ("", "mkdir @/new", "write @/new"),
        ] {
            let run = host.explain(options, script);
            assert_eq!((run.denied, run.flags), (vec![denied.into()], "".into()));
        }
    });
}

#[test]
fn credentials_in_a_suggested_folder_stay_hidden() {
    with_fake_host(|host| {
        host.create_files(
            "@/home/.tool/settings @/home/.tool/token @/home/.tool/work/api.key @/home/out/.env",
        );
        let flags =
            "--read @/home/.tool --hide @/home/.tool/token --hide @/home/.tool/work/api.key";
        host.assert_cured_by("", "cat ~/.tool/settings", flags);
        let run = host.explain(flags, "cat ~/.tool/token ~/.tool/work/api.key");
        assert_eq!((&*run.outcome.stdout, &*run.flags), ("", ""));
        host.assert_cured_by(
            "",
            "echo >~/out/new",
            "--write @/home/out --hide @/home/out/.env",
        );
    });
}
