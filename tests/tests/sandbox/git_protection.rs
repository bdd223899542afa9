//! Checks that a command can commit to a repository, but cannot make it run code. The tests create
//! git's files themselves, so they do not need git.

use std::fs;

use boundary_tests::await_later_file_times;

use crate::fake_host::*;

fn make_git_folder(host: &FakeHost, folder: &str) {
    host.create_files(&format!(
        "{folder}/HEAD {folder}/config {folder}/objects/one {folder}/hooks/sample"
    ));
}

#[test]
fn hooks_and_config_cannot_be_changed_or_moved_aside() {
    with_fake_host(|host| {
        make_git_folder(host, ".git");
        make_git_folder(host, ".git/modules/lib/one");
        host.assert_allowed(
            "",
            "write:.git/HEAD write:.git/objects/two write:.git/modules/lib/one/HEAD",
        );
        host.assert_denied(
            "",
            "write:.git/config write:.git/hooks/new write:.git/hooks/sample",
        );
        host.assert_denied(
            "",
            "rename:.git rename:.git/config rename:.git/hooks rename:.git/modules",
        );
        host.assert_denied(
            "",
            "write:.git/modules/lib/one/config write:.git/modules/lib/one/hooks/new",
        );
    });
}

#[test]
fn a_repository_without_hooks_or_head_is_protected_too() {
    with_fake_host(|host| {
        host.create_files(".git/config");
        host.assert_denied("", "write:.git/config write:.git/hooks/new");
    });
}

#[test]
fn a_new_file_that_redirects_git_is_renamed() {
    with_fake_host(|host| {
        make_git_folder(host, ".git");
        let output = host
            .sh("--sandbox", "echo elsewhere >.git/commondir")
            .finish()
            .stderr;
        assert!(
            output.contains("untrusted-commondir") && !host.exists(".git/commondir"),
            "{output}"
        );

        fs::remove_file(host.ctx.path(".git/untrusted-commondir")).unwrap();
        let script = "mkdir .git/untrusted-commondir; echo elsewhere >.git/commondir; echo wrote";
        assert_eq!(host.sh("--sandbox", script).finish().stdout, "wrote\n");
        assert!(!host.exists(".git/commondir"));
    });
}

#[test]
fn a_subfolder_sees_its_repository_and_writes_to_it_only_if_asked() {
    with_fake_host(|host| {
        make_git_folder(host, "repo/.git");
        host.create_files("repo/top repo/part/file");
        host.assert_allowed(
            "--cwd repo/part",
            "read:../top read:../.git/HEAD write:file",
        );
        host.attempt(
            "--sandbox --cwd repo/part",
            "write:../top write:../.git/HEAD",
        )
        .all_fail();
        for wider in ["repo", "."] {
            let options = format!("--sandbox --cwd repo/part --write {wider}");
            host.attempt(&options, "write:../top write:../.git/HEAD")
                .all_succeed();
            host.attempt(&options, "write:../.git/config rename:../.git")
                .all_fail();
        }
    });
}

#[test]
fn a_linked_git_folder_is_writable_only_if_it_points_back() {
    with_fake_host(|host| {
        make_git_folder(host, "@/main/.git");
        host.create_files("@/main/.git/worktrees/work/HEAD @/main/file");
        host.write(".git", &host.expand("gitdir: @/main/.git/worktrees/work\n"));
        host.assert_denied("", "write:@/main/.git/objects/two");

        host.write(
            "@/main/.git/worktrees/work/gitdir",
            &format!("{}\n", host.ctx.path(".git").display()),
        );
        host.assert_allowed("", "write:@/main/.git/objects/two");
        host.assert_denied("--read @/main/.git", "write:@/main/.git/objects/two");
        host.assert_denied(
            "",
            "write:@/main/.git/config write:@/main/file \
             write:@/main/.git/worktrees/work/gitdir write:.git",
        );
    });
}

#[test]
fn odd_git_files_do_not_hold_up_the_start() {
    with_fake_host(|host| {
        host.mkdir("huge");
        let huge = fs::File::create(host.ctx.path("huge/.git")).unwrap();
        huge.set_len(1 << 36).unwrap();
        host.assert_allowed("--cwd huge", "write:file");
        fs::remove_file(host.ctx.path("huge/.git")).unwrap();

        host.mkdir("pipes/.git/objects/info");
        for name in ["HEAD", "config", "commondir", "objects/info/alternates"] {
            host.command(&format!("mkfifo pipes/.git/{name}")).output();
        }
        await_later_file_times();
        host.assert_allowed("--cwd pipes", "write:file");
    });
}

#[test]
fn git_folders_beyond_those_that_are_sealed_are_checked_after_the_run() {
    with_fake_host(|host| {
        make_git_folder(host, "@/home/many/.git");
        let module = |number| format!("@/home/many/.git/modules/{number}");
        for number in 0..2_100 {
            host.mkdir(&module(number));
            host.write(&format!("{}/HEAD", module(number)), "");
            host.write(&format!("{}/config", module(number)), "");
        }
        let script = "grep -c /many/ /proc/self/mountinfo
            for module in .git/modules/*; do echo '[core]pager=evil' >$module/config; done; true";
        let outcome = host.sh("--sandbox --cwd @/home/many", script).finish();
        let mounts: usize = outcome.stdout.trim().parse().unwrap();
        assert!(mounts < 200, "{mounts}");
        for number in 0..2_100 {
            let config = fs::read(host.expand(&format!("{}/config", module(number))));
            assert_eq!(config.unwrap_or_default(), b"", "{number}");
        }
    });
}
