//! A repository can be committed to, but not made to run code. These lay out git's files by hand.

use std::fs;

use crate::host::*;

fn make_git_folder(host: &Host, folder: &str) {
    host.make(&format!(
        "{folder}/HEAD {folder}/config {folder}/objects/one {folder}/hooks/sample"
    ));
}

#[test]
fn hooks_and_config_cannot_be_changed_or_moved_aside() {
    on_a_host(|host| {
        make_git_folder(host, ".git");
        make_git_folder(host, ".git/modules/lib/one");
        host.allows(
            "",
            "write:.git/HEAD write:.git/objects/two write:.git/modules/lib/one/HEAD",
        );
        host.refuses(
            "",
            "write:.git/config write:.git/hooks/new write:.git/hooks/sample",
        );
        host.refuses(
            "",
            "rename:.git rename:.git/config rename:.git/hooks rename:.git/modules",
        );
        host.refuses(
            "",
            "write:.git/modules/lib/one/config write:.git/modules/lib/one/hooks/new",
        );
    });
}

#[test]
fn a_repository_without_hooks_or_head_is_protected_too() {
    on_a_host(|host| {
        host.make(".git/config");
        host.refuses("", "write:.git/config write:.git/hooks/new");
    });
}

#[test]
fn a_new_file_that_redirects_git_is_put_aside() {
    on_a_host(|host| {
        make_git_folder(host, ".git");
        let said = host
            .sh("--sandbox", "echo elsewhere >.git/commondir")
            .finish()
            .stderr;
        assert!(
            said.contains("untrusted-commondir") && !host.exists(".git/commondir"),
            "{said}"
        );

        fs::remove_file(host.ctx.path(".git/untrusted-commondir")).unwrap();
        host.sh(
            "--sandbox",
            "mkdir .git/untrusted-commondir; echo elsewhere >.git/commondir",
        )
        .finish();
        assert!(!host.exists(".git/commondir"));
    });
}

#[test]
fn a_subfolder_sees_its_repository_and_writes_to_it_only_if_asked() {
    on_a_host(|host| {
        make_git_folder(host, "repo/.git");
        host.make("repo/top repo/part/file");
        host.allows(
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
    on_a_host(|host| {
        make_git_folder(host, "@/main/.git");
        host.make("@/main/.git/worktrees/work/HEAD @/main/file");
        host.write(".git", &host.expand("gitdir: @/main/.git/worktrees/work\n"));
        host.refuses("", "write:@/main/.git/objects/two");

        host.write(
            "@/main/.git/worktrees/work/gitdir",
            &format!("{}\n", host.ctx.path(".git").display()),
        );
        host.allows("", "write:@/main/.git/objects/two");
        host.refuses("--read @/main/.git", "write:@/main/.git/objects/two");
        host.refuses(
            "",
            "write:@/main/.git/config write:@/main/file write:@/main/.git/worktrees/work/gitdir write:.git",
        );
    });
}
