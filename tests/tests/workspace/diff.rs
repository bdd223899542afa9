//! Checks what `diff` shows, and how.

use boundary_tests::pty::Pty;
use serde_json::{Value, json};

use crate::project::*;

#[test]
fn the_patch_and_the_table_read_as_gits_own() {
    check_with_git(
        r#"seq 40 >long; echo x >gone; echo x >mode; echo moved >from; printf 'no end' >end; echo y >to-link
        git add -A; git commit -qm more; cp -a . ~/direct; next_tick
        work='sed -i "s/^5$/five/; /^30$/d" long; rm gone to-link; chmod +x mode; mv from to; echo >>end
            : >empty; echo new >"with space"; echo new >"é"; ln -s long to-link; touch src/one'
        inside "$work"; (cd ~/direct; sh -ec "$work"; git add -A)
        ws diff; git -C ~/direct diff --cached >~/theirs; diff ~/theirs ~/said
        ws diff --stat long; git -C ~/direct diff --cached --stat long >~/theirs; diff ~/theirs ~/said"#,
    );
}

#[test]
fn what_a_patch_cannot_hold_is_a_note_before_it() {
    check(
        r#"mkdir old kept; echo 1 >key; next_tick
        inside 'rmdir old; mkdir new; chmod 700 kept; chmod 600 key; echo 1 >open; chmod 666 open'
        ws diff
        same "$(grep '^#' ~/said)" '# kept: mode 755 -> 700
# key: mode 644 -> 600
# new: new folder, mode 755
# old: deleted folder
# open: mode 666'"#,
    );
}

#[test]
fn the_json_names_each_change_exactly() {
    with_project(Storage::Memory, |project| {
        project.check(
            r#"echo 1 >edited; echo 1 >gone; next_tick
            inside 'echo 2 >edited; rm gone; mkdir new; ln -s x "new/$(printf "\377")"; mkfifo pipe'"#,
        );
        let summary: Value = serde_json::from_str(&project.workspace("diff try --json")).unwrap();
        let changes = json!([
            {"path": "edited", "change": "modified", "kind": "file", "old_mode": "644",
             "new_mode": "644", "conflict": false},
            {"path": "gone", "change": "deleted", "kind": "file", "old_mode": "644",
             "new_mode": null, "conflict": false},
            {"path": "new/\u{fffd}", "path_bytes": b"new/\xff", "change": "added", "kind": "link",
             "old_mode": null, "new_mode": "777", "conflict": false},
        ]);
        assert_eq!(summary["changes"], changes);
        assert_eq!(summary["left"][0]["path"], "pipe");
        assert_eq!(summary["applied"], false);
        let applied: Value = serde_json::from_str(&project.workspace("apply try --json")).unwrap();
        assert_eq!(
            (&applied["changes"], &applied["applied"]),
            (&changes, &json!(true))
        );
    });
}

#[test]
fn paths_start_from_the_working_directory_or_else_from_the_top() {
    check(
        r#"mkdir a; inside 'echo 1 >a/x; echo 1 >x'
        ws diff --stat x; said ' x |'; not_said a/x
        cd a; ws diff --stat x; said 'a/x'; said '1 file'; ws diff --stat ../x .; said '2 files'
        cd /; ws diff --stat a; said 'a/x'; said '1 file'
        ln -s project ~/link; ws diff --stat ~/link/a/x; said 'a/x'
        exits 125 boundary workspace diff try /etc; said 'none of the folders'"#,
    );
}

#[test]
fn a_terminal_gets_colour_but_none_of_the_commands_control_characters() {
    with_project(Storage::Memory, |project| {
        project.check(
            r#"inside 'printf "a\033]0;title\007\rb\302\233\n" >"$(printf "n\033[2J\302\233")"
                printf "\0" >zero; mkfifo "$(printf "p\033[2J")"'
            for words in diff 'diff --stat' 'diff --json' 'apply --dry-run'; do
                ws $words; not_said "$(printf '\033')"; not_said "$(printf '\302\233')"
            done"#,
        );
        let mut pty = Pty::open();
        let script = "TERM=xterm boundary workspace diff try; NO_COLOR=1 boundary workspace diff try; echo end";
        let run = pty.attach(project.command("sh -c").args([script])).start();
        let coloured = pty.expect("a device");
        assert!(
            coloured.contains("\x1b[32m+a^[]0;title^G^Mb<U+009B>\x1b[m"),
            "{coloured:?}"
        );
        assert!(coloured.contains("Binary files /dev/null and b/zero differ"));
        assert!(!coloured.contains("\x1b[2J"));
        assert!(!pty.expect("end").contains('\x1b'));
        run.finish();
    });
}

#[test]
fn a_terminal_sees_what_a_long_operation_is_doing() {
    with_project(Storage::Memory, |project| {
        project.check("inside 'echo 1 >file'");
        let folder =
            std::fs::File::open(project.path("../.local/state/boundary/workspaces/try")).unwrap();
        rustix::fs::flock(&folder, rustix::fs::FlockOperation::LockExclusive).unwrap();
        let mut pty = Pty::open();
        let run = pty
            .attach(project.command("env TERM=xterm boundary workspace apply try"))
            .start();
        pty.expect("waiting for another operation");
        drop(folder);
        pty.expect("added     file");
        run.finish();
    });
}
