//! Checks the flags that change what a sandbox shows: `--write`, `--read`, `--hide`, `--overlay`
//! and `--root`.

use std::os::unix::net::UnixListener;

use boundary_tests::{User, skip};
use rustix::mount::mount_bind_recursive;

use crate::fake_host::*;
use crate::kernel_probes;

#[test]
fn the_innermost_of_write_and_read_decides() {
    with_fake_host(|host| {
        host.create_files("@/out/fixed/free/file @/single @/home/data/file");
        let options = "--write @/out/fixed/free --read @/out/fixed --write @/out \
                       --write @/single --read @/home/data";
        host.assert_allowed(
            options,
            "write:@/out/new write:@/out/fixed/free/file write:@/single read:@/home/data/file",
        );
        assert_eq!(
            [host.read("@/out/new"), host.read("@/single")],
            ["+", "host+"]
        );
        host.assert_denied(
            options,
            "write:@/out/fixed/new write:@/home/data/file write:@/new",
        );
        host.assert_denied("--read .", "write:new");
    });
}

#[test]
fn a_hidden_file_or_folder_is_empty_and_cannot_be_changed() {
    with_fake_host(|host| {
        host.create_files("conf/.env @/keys/key");
        let options = "--hide conf/.env --hide @/keys --read @/keys";
        assert_eq!(
            host.assert_allowed(options, "read:conf/.env list:@/keys"),
            ["", ""]
        );
        host.assert_denied(
            options,
            "read:@/keys/key write:@/keys/new write:conf/.env rename:conf/.env rename:conf",
        );
    });
}

#[test]
fn the_working_directory_cannot_be_hidden_but_its_parent_can() {
    with_fake_host(|host| {
        host.create_files(".git/config @/all/mine/file @/all/other");
        host.assert_start_refused("--sandbox --hide .", "working directory");
        host.assert_start_refused("--sandbox --hide /", "working directory");
        assert_eq!(
            host.assert_allowed("--cwd @/all/mine --hide @/all", "list:@/all write:file")[0],
            "mine"
        );
    });
}

#[test]
fn an_overlay_takes_writes_and_throws_them_away() {
    with_fake_host(|host| {
        if !kernel_probes::can_mount_overlay(host) {
            return skip("the kernel refuses this user an overlay");
        }
        host.create_files("@/a,b:c/file @/a,b:c/old file");
        let actions =
            "write:@/a,b:c/file remove:@/a,b:c/old write:file read:@/a,b:c/file read:file";
        assert_eq!(
            host.assert_allowed("--overlay @/a,b:c --overlay .", actions)[3..],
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
    with_fake_host(|host| {
        host.create_files("@/home/deep/er/real/out/file @/home/deep/er/real/file @/keys/key");
        host.symlink("@/home/link", "deep/er/real");
        host.symlink("keys", "@/keys");
        let options = "--read @/home/link --write @/home/link/out --hide keys";
        host.assert_allowed(
            options,
            "read:@/home/link/file write:@/home/link/out/file \
             write:@/home/deep/er/real/out/file",
        );
        assert_eq!(host.read("@/home/link/out/file"), "host++");
        host.assert_denied(
            options,
            "write:@/home/link/file read:keys/key read:@/keys/key",
        );
    });
}

#[test]
fn a_bad_path_or_a_flag_without_sandbox_is_refused_by_name() {
    with_fake_host(|host| {
        host.create_files("@/file");
        for flag in ["--write", "--read", "--hide", "--overlay", "--root"] {
            host.assert_start_refused(
                &format!("--sandbox {flag} @/missing"),
                &format!("\"@/missing\" for {flag}"),
            );
            host.assert_start_refused(&format!("{flag} @"), "add --sandbox");
        }
        host.assert_start_refused("--sandbox --overlay @/file", "takes a folder");
        host.assert_start_refused("--sandbox --root @/file", "takes a folder");
        host.assert_start_refused("--sandbox --net some", "some");
        host.assert_start_refused("--sandbox --containment subreaper", "best-effort");
    });
}

/// Creates `@/root`, which holds only the static programs, a note and a secret.
fn make_root(host: &FakeHost) {
    host.create_files("@/root/etc/note @/root/etc/secret @/outside");
    host.mkdir("@/root/bin");
    mount_bind_recursive(host.expand("@/bin"), host.expand("@/root/bin")).unwrap();
}

#[test]
fn another_root_is_read_only_and_gets_the_usual_folders() {
    with_fake_host(|host| {
        make_root(host);
        let before = host.command("find @/root").output();
        let actions = "read:/etc/note write:file write:/tmp/new write:/dev/null \
                       link:/proc/self write:@/home/new";
        host.assert_allowed("--root @/root", actions);
        assert_eq!(host.read("file"), "+");
        host.attempt(
            "--sandbox --root @/root",
            "read:@/outside write:/etc/note write:/new",
        )
        .all_fail();
        assert_eq!(
            host.assert_allowed(
                "--root @/root --cwd /etc --read @/outside",
                "read:note read:@/outside"
            ),
            ["host"; 2]
        );
        assert_eq!(host.command("find @/root").output(), before);
    });
}

#[test]
fn a_user_is_the_other_roots_in_run_hold_and_exec() {
    with_fake_host_as(User::Root, |host| {
        make_root(host);
        // On the host, `tester` is root, there is no `guest`, and this link leads nowhere.
        host.symlink("@/root/etc/passwd", "/accounts");
        host.write(
            "@/root/accounts",
            "tester:x:51:52::/home/t:\nguest:x:53:54::/:\n",
        );
        host.write("@/root/etc/group", "crew:x:55:tester\n");
        host.mkdir("@/root/home/t");
        std::os::unix::fs::chown(host.expand("@/root/home/t"), Some(51), None).unwrap();
        let assert_runs_as = |words: &str, facts: &[&str]| {
            let words = format!("boundary {words} -- fixture attempt read:/proc/self/status");
            let status = host
                .command(&words)
                .succeeds()
                .replace("\\t", " ")
                .replace('\t', " ");
            for fact in facts {
                assert!(status.contains(fact), "{words}: {status}");
            }
        };
        let tester = ["Uid: 51 ", "Gid: 52 ", "Groups: 55 "];
        let guest = ["Uid: 53 ", "Gid: 54 "];
        let sandbox = "--sandbox --root @/root --cwd /";
        assert_runs_as(&format!("run {sandbox} --user tester"), &tester);
        assert_runs_as(&format!("run {sandbox} --user guest"), &guest);
        host.assert_allowed("--root @/root --cwd / --user tester", "write:/home/t/new");
        host.assert_start_refused(&format!("{sandbox} --user service"), "no user");

        let hold = format!("boundary hold {sandbox} --state state --user tester");
        let holder = host.command(&hold).start();
        host.ctx.await_live();
        assert_runs_as("exec --state state", &tester);
        assert_runs_as("exec --state state --user guest", &guest);
        holder.stop();
    });
}

#[test]
fn what_is_hidden_is_hidden_in_another_root_too() {
    with_fake_host(|host| {
        make_root(host);
        for path in ["/etc/secret", "@/root/etc/secret"] {
            assert_eq!(
                host.assert_allowed(&format!("--root @/root --hide {path}"), "read:/etc/secret"),
                [""]
            );
        }
        let _listener = UnixListener::bind(host.expand("@/root/etc/socket")).unwrap();
        host.attempt("--sandbox --root @/root", "unix:/etc/socket")
            .all_fail();
        host.attempt("", "unix:@/root/etc/socket").all_succeed();
    });
}
