//! `--write`, `--read`, `--hide`, `--overlay` and `--root`.

use std::os::unix::net::UnixListener;

use boundary_tests::skip;
use rustix::mount::mount_bind_recursive;

use crate::host::*;

#[test]
fn the_innermost_of_write_and_read_decides() {
    on_a_host(|host| {
        host.make("@/out/fixed/free/file @/single @/home/data/file");
        let options = "--write @/out/fixed/free --read @/out/fixed --write @/out --write @/single --read @/home/data";
        host.allows(
            options,
            "write:@/out/new write:@/out/fixed/free/file write:@/single read:@/home/data/file",
        );
        assert_eq!(
            [host.read("@/out/new"), host.read("@/single")],
            ["+", "host+"]
        );
        host.refuses(
            options,
            "write:@/out/fixed/new write:@/home/data/file write:@/new",
        );
        host.refuses("--read .", "write:new");
    });
}

#[test]
fn hide_shows_a_file_or_a_folder_as_empty_for_good() {
    on_a_host(|host| {
        host.make("conf/.env @/keys/key");
        let options = "--hide conf/.env --hide @/keys --read @/keys";
        assert_eq!(host.allows(options, "read:conf/.env list:@/keys"), ["", ""]);
        host.refuses(
            options,
            "read:@/keys/key write:@/keys/new write:conf/.env rename:conf/.env rename:conf",
        );
    });
}

#[test]
fn hiding_the_working_directory_is_refused_but_not_what_is_around_it() {
    on_a_host(|host| {
        host.make(".git/config @/all/mine/file @/all/other");
        host.rejects("--sandbox --hide .", "working directory");
        host.rejects("--sandbox --hide /", "working directory");
        assert_eq!(
            host.allows("--cwd @/all/mine --hide @/all", "list:@/all write:file")[0],
            "mine"
        );
    });
}

#[test]
fn an_overlay_takes_writes_and_throws_them_away() {
    on_a_host(|host| {
        if !host.has("sandbox-overlay") {
            return skip("the kernel has no overlay file system");
        }
        host.make("@/a,b:c/file @/a,b:c/old file");
        let actions =
            "write:@/a,b:c/file remove:@/a,b:c/old write:file read:@/a,b:c/file read:file";
        assert_eq!(
            host.allows("--overlay @/a,b:c --overlay .", actions)[3..],
            ["host+"; 2]
        );
        assert_eq!(
            ["@/a,b:c/file", "@/a,b:c/old", "file"].map(|name| host.read(name)),
            ["host"; 3]
        );
    });
}

#[test]
fn a_path_may_be_given_through_links() {
    on_a_host(|host| {
        host.make("@/home/deep/er/real/out/file @/home/deep/er/real/file @/keys/key");
        host.link("@/home/link", "deep/er/real");
        host.link("keys", "@/keys");
        let options = "--read @/home/link --write @/home/link/out --hide keys";
        host.allows(
            options,
            "read:@/home/link/file write:@/home/link/out/file write:@/home/deep/er/real/out/file",
        );
        assert_eq!(host.read("@/home/link/out/file"), "host++");
        host.refuses(
            options,
            "write:@/home/link/file read:keys/key read:@/keys/key",
        );
    });
}

#[test]
fn a_bad_path_or_a_flag_on_its_own_is_refused_by_name() {
    on_a_host(|host| {
        host.make("@/file");
        for flag in ["--write", "--read", "--hide", "--overlay", "--root"] {
            host.rejects(
                &format!("--sandbox {flag} @/missing"),
                &format!("\"@/missing\" for {flag}"),
            );
            host.rejects(&format!("{flag} @"), "add --sandbox");
        }
        host.rejects("--sandbox --overlay @/file", "takes a folder");
        host.rejects("--sandbox --root @/file", "takes a folder");
        host.rejects("--sandbox --net some", "some");
        host.rejects("--sandbox --containment subreaper", "best-effort");
    });
}

/// A root that has nothing but the static programs, a note and a secret.
fn make_root(host: &Host) {
    host.make("@/root/etc/note @/root/etc/secret @/outside");
    host.mkdir("@/root/bin");
    mount_bind_recursive(host.expand("@/bin"), host.expand("@/root/bin")).unwrap();
}

#[test]
fn another_root_is_read_only_and_gets_the_usual_folders() {
    on_a_host(|host| {
        make_root(host);
        let before = host.command("find @/root").output();
        let actions = "read:/etc/note write:file write:/tmp/new write:/dev/null link:/proc/self write:@/home/new";
        host.allows("--root @/root", actions);
        assert_eq!(host.read("file"), "+");
        host.attempt(
            "--sandbox --root @/root",
            "read:@/outside write:/etc/note write:/new",
        )
        .all_fail();
        assert_eq!(
            host.allows(
                "--root @/root --cwd /etc --read @/outside",
                "read:note read:@/outside"
            ),
            ["host"; 2]
        );
        assert_eq!(host.command("find @/root").output(), before);
    });
}

#[test]
fn what_is_hidden_is_hidden_in_another_root_too() {
    on_a_host(|host| {
        make_root(host);
        for path in ["/etc/secret", "@/root/etc/secret"] {
            assert_eq!(
                host.allows(&format!("--root @/root --hide {path}"), "read:/etc/secret"),
                [""]
            );
        }
        let _listener = UnixListener::bind(host.expand("@/root/etc/socket")).unwrap();
        host.attempt("--sandbox --root @/root", "unix:/etc/socket")
            .all_fail();
    });
}
