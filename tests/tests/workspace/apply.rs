//! Checks what `apply` does with unusual files, and that work can go on after it.

use std::os::unix::fs::MetadataExt;

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::project::*;

#[test]
fn a_dry_run_lists_the_changes_and_makes_none() {
    check(
        r#"echo 1 >old; next_tick; inside 'rm old; echo 2 >new'
        ws apply --dry-run; same "$(echo $(cat ~/said))" 'added new deleted old'
        holds old 1; absent new"#,
    );
}

#[test]
fn after_an_apply_the_hosts_later_edits_show_and_are_no_change() {
    check(
        r#"mkdir d; echo 0 >d/gone; echo 0 >a; next_tick
        inside 'echo 1 >a; echo 1 >b; rm -r d; mkdir d'; ws snapshot first
        ws apply a d; absent b d/gone
        echo 2 >a; echo 2 >d/new; next_tick
        ws diff --stat; said ' b |'; said '1 file changed'
        inside 'cat a d/new >>b; echo 3 >>a'
        ws apply; same "$(echo $(cat a b))" '2 3 1 2 2'"#,
    );
}

#[test]
fn a_huge_sparse_file_stays_sparse_and_the_patch_says_that_it_lacks_it() {
    with_project(Storage::Memory, |project| {
        project.check(
            r#"inside 'echo data | dd of=huge bs=1 seek=1099511627776 2>/dev/null; ln huge again'
            ws diff; said 'Binary files /dev/null and b/huge differ'; said 'too large for a patch'
            ws diff --stat; said 'Bin 0 -> 1099511627781 bytes'
            ws apply; same "$(dd if=huge bs=1 skip=1099511627776 2>/dev/null)" data
            ws diff; said_nothing"#,
        );
        let applied = project.path("huge").metadata().unwrap();
        assert!(applied.blocks() < 1000);
        assert_eq!(applied.nlink(), 2);
    });
}

#[test]
fn a_very_deep_tree_is_saved_applied_deleted_and_removed() {
    // The 1,200 levels make a path beyond `PATH_MAX`, and outnumber the usual limit on descriptors.
    // Their cost grows with the square of the depth, so each step has a deadline of its own.
    let piece = "deep/".repeat(400);
    let grow = format!(
        "inside 'mkdir top; echo end >top/file
        for _ in 1 2 3; do mkdir -p new/{piece}; mv top new/{piece}; mv new top; done'"
    );
    let delete = format!(
        "inside 'while mv top/{piece}top next 2>/dev/null; do rm -r top; mv next top; done
        cat top/file; rm -r top'; said end"
    );
    let steps = [
        &grow,
        "ws snapshot first",
        "ws diff --stat; said '1 file changed'",
        r#"ws apply; same "$(wc -c <~/said)" $((10 + 3 * 2004 + 9))"#,
        "ws diff; said_nothing; next_tick",
        &delete,
        "ws apply; absent top",
        r#"ws remove; same "$(find ~/.local/state/boundary/workspaces ! -type d)" ''"#,
    ];
    with_project(Storage::Memory, |project| {
        for step in steps {
            project.check(step);
        }
    });
}

#[test]
fn unreadable_files_and_folders_are_shown_saved_applied_and_removed() {
    check(
        r#"mkdir closed; echo 1 >closed/old; chmod 555 closed; next_tick
        inside 'chmod u+w closed; rm closed/old; mkdir closed/new; echo text >closed/new/file
            chmod 0 closed/new/file closed/new; chmod 555 closed'
        ws diff; said +text
        ws snapshot first; ws fork ../fork; ws list; ws apply
        absent closed/old; same "$(stat -c %a closed/new)" 0
        chmod 700 closed/new; same "$(stat -c %a closed/new/file)" 0
        ws remove; W=../fork; ws remove; absent ~/fork"#,
    );
}

#[test]
fn a_replaced_file_keeps_the_hosts_attributes() {
    with_project(Storage::Memory, |project| {
        project.check("echo 1 >file");
        setxattr(
            project.path("file"),
            "user.note",
            b"host",
            XattrFlags::empty(),
        )
        .unwrap();
        project.check("next_tick; inside 'echo 2 >new; mv new file'; ws apply; holds file 2");
        let mut value = [0; 4];
        getxattr(project.path("file"), "user.note", &mut value).unwrap();
        assert_eq!(&value, b"host");
    });
}

#[test]
fn a_workspace_on_another_file_system_leaves_nothing_of_its_own_on_the_host() {
    with_project(Storage::Memory, |project| {
        project.mount_tmpfs("", "mode=755");
        project.check(
            r#"echo 1 >a; next_tick; inside 'echo 2 >a; echo 2 >b'
            ws apply; same "$(echo $(ls -A; cat a))" 'a b 2'"#,
        );
    });
}
