//! Checks that a kill, a full disk or the host's own edit, at any instant, loses nothing.

use std::fs;

use boundary_tests::stepping::Stepped;
use boundary_tests::*;

use crate::project::*;

use crate::tree::{Entry, Tree, read_tree};

const FIRST_FILES: &str = "
    mkdir -p kept gone/deep folder-to-file; echo 1 >folder-to-file/x; ln -s edited link
    for name in edited deleted mode file-to-folder gone/deep/x gone/y kept/z; do echo old >$name; done";
/// The work before the snapshot `early`.
const EARLY_WORK: &str =
    "echo early >edited; rm -r deleted gone; mkdir new; echo early | (cd new; tee $(seq 20))";
const LATE_WORK: &str = "
    echo late >>edited; chmod 755 mode; chmod 700 kept; ln -sf kept/z link; echo late >new/b
    rm -r folder-to-file file-to-folder; echo file >folder-to-file
    mkdir file-to-folder; echo inside >file-to-folder/x; mkdir empty";

const OPERATIONS: [&str; 6] = [
    "apply try",
    "snapshot try late",
    "restore try early",
    "fork try new",
    "fork try@early ../new",
    "remove try",
];

/// What the same scripts make in a plain folder.
struct Expected {
    first: Tree,
    early: Tree,
    late: Tree,
}

impl Expected {
    fn new(project: &Project) -> Self {
        let after = |script| {
            project.check(&format!("mkdir -p ~/direct; cd ~/direct; {script}"));
            read_tree(&project.path("../direct"))
        };
        Self {
            first: after(FIRST_FILES),
            early: after(EARLY_WORK),
            late: after(LATE_WORK),
        }
    }
}

/// Leaves the first files on the host, and the late state in the workspace `try`.
fn set_up(project: &Project) {
    project.check(&format!(
        "rm -rf ./* ~/new ~/.local/state/*; {FIRST_FILES}; next_tick
        inside '{EARLY_WORK}'; ws snapshot early; inside '{LATE_WORK}'"
    ));
}

/// Returns the tree that a command sees in a workspace.
fn tree_in(project: &Project, workspace: &str) -> Tree {
    project.check(&format!(
        "rm -rf ~/copy; mkdir ~/copy; W={workspace} OPTIONS='--write ../copy'; inside 'cp -a . ../copy'"
    ));
    read_tree(&project.path("../copy"))
}

/// Checks the state after an operation that may have been cut short, and that a repeat ends it.
fn check_recovery(project: &Project, operation: &str, expected: &Expected) {
    let host = read_tree(&project.path(""));
    let repeat = || {
        project
            .command(&format!("boundary workspace {operation}"))
            .finish_client()
    };
    let repeat_unless = |done: &str| {
        let outcome = repeat();
        assert!(
            outcome.ending == Exited(0) || outcome.stderr.contains(done),
            "{outcome:?}"
        );
    };
    if operation != "apply try" {
        assert_eq!(host, expected.first);
    }
    match operation {
        "apply try" => {
            for (path, entry) in &host {
                let is_known = |tree: &Tree| tree.get(path) == Some(entry);
                assert!(
                    is_known(&expected.first) || is_known(&expected.late),
                    "{path:?}: {entry:?}"
                );
            }
            for (path, entry) in &expected.first {
                let may_be_gone =
                    matches!(entry, Entry::Folder { .. }) || !expected.late.contains_key(path);
                assert!(host.contains_key(path) || may_be_gone, "{path:?} is gone");
            }
            project.workspace(operation);
            assert_eq!(read_tree(&project.path("")), expected.late);
            assert_eq!(project.workspace("diff try"), "");
        }
        "snapshot try late" => {
            repeat_unless("already has a snapshot");
            // This write must not reach the snapshot through a shared file.
            project.check("inside 'echo later >>edited'; ws restore late");
            assert_eq!(tree_in(project, "try"), expected.late);
        }
        "restore try early" => {
            let tree = tree_in(project, "try");
            assert!(tree == expected.early || tree == expected.late, "{tree:?}");
            project.workspace(operation);
            assert_eq!(tree_in(project, "try"), expected.early);
        }
        "fork try new" => {
            repeat_unless("exists");
            assert_eq!(tree_in(project, "try"), expected.late);
            project.check("inside 'echo later >>edited'; ws remove");
            assert_eq!(tree_in(project, "new"), expected.late);
        }
        "fork try@early ../new" => {
            repeat_unless("exists");
            assert_eq!(tree_in(project, "../new"), expected.early);
        }
        _ => {
            repeat_unless("there is no workspace");
            project.check("same \"$(find ~/.local/state/boundary/workspaces ! -type d)\" ''");
        }
    }
}

/// Kills each operation before every `stride`th of its changes to files.
fn kill_in_strides(project: &Project, stride: usize) -> usize {
    let expected = Expected::new(project);
    let mut rounds = 0;
    for operation in OPERATIONS {
        for changes in (1 + project.ctx.setting.user as usize % stride..).step_by(stride) {
            set_up(project);
            let launch = project.command(&format!("boundary workspace {operation}"));
            let stepped = Stepped::start(project.ctx, launch);
            if !stepped.advance(changes) {
                assert_eq!(stepped.finish().ending, Exited(0));
                break;
            }
            stepped.kill();
            eprintln!("{operation} was killed before change {changes}");
            check_recovery(project, operation, &expected);
            rounds += 1;
        }
    }
    rounds
}

#[test]
fn a_kill_leaves_nothing_lost_or_half_done() {
    with_project(Storage::Memory, |project| {
        assert!(kill_in_strides(project, 47) >= OPERATIONS.len());
    });
}

#[test]
#[ignore = "it takes a minute with the optimised program; CI runs it"]
fn a_kill_at_every_instant_leaves_nothing_lost_or_half_done() {
    with_project(Storage::Memory, |project| {
        // Root and the ordinary user play 1,000 rounds between them.
        let rounds = kill_in_strides(project, 1);
        assert!(rounds >= 500, "{rounds}");
    });
}

/// Runs each operation with ever more room on the disk, until it succeeds.
fn fill_the_disk(project: &Project, stride: usize) {
    project.mount_tmpfs("..", "size=2m,nr_inodes=2000");
    fs::create_dir(project.path("")).unwrap();
    if !can_hold_layers(&project.path("")) {
        return skip("this kernel's tmpfs cannot hold a workspace");
    }
    let expected = Expected::new(project);
    let mut failures = 0;
    for operation in OPERATIONS {
        for fills_inodes in [false, true] {
            for room in (0..).step_by(stride) {
                set_up(project);
                let text = if fills_inodes { "" } else { "one page" };
                let filler = |number: usize| project.path(format!("../filler/{number}"));
                fs::create_dir(project.path("../filler")).unwrap();
                let count = (0..)
                    .take_while(|&number| fs::write(filler(number), text).is_ok())
                    .count();
                for number in count - room..count {
                    fs::remove_file(filler(number)).unwrap();
                }
                let outcome = project
                    .command(&format!("boundary workspace {operation}"))
                    .finish_client();
                fs::remove_dir_all(project.path("../filler")).unwrap();
                eprintln!("{operation} with room for {room}: {outcome:?}");
                check_recovery(project, operation, &expected);
                if outcome.ending == Exited(0) {
                    break;
                }
                outcome.assert_refused("No space left on device");
                failures += 1;
            }
        }
    }
    assert!(failures >= 8, "{failures}");
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    with_project(Storage::Memory, |project| fill_the_disk(project, 60));
}

#[test]
#[ignore = "it takes half a minute with the optimised program; CI runs it"]
fn a_disk_that_fills_at_any_point_loses_nothing() {
    with_project(Storage::Memory, |project| fill_the_disk(project, 1));
}

#[test]
fn an_apply_that_cannot_be_undone_keeps_what_it_replaced() {
    with_project(Storage::Memory, |project| {
        project.check("echo old | tee a b; next_tick; inside 'echo new | tee a b'");
        let apply = Stepped::start(project.ctx, project.command("boundary workspace apply try"));
        for _ in ["a", "b"] {
            while apply.next_change().unwrap() != libc::SYS_renameat2 {}
        }
        project.check("echo them | tee a b");
        apply.finish().assert_refused("could not be undone");
        project.check(
            r#"holds a them; holds b them; ws apply --force
            same "$(echo $(cat ~/.local/state/boundary/workspaces/try/scratch/boundary-replaced-*/*))" 'old new'"#,
        );
    });
}

#[test]
fn what_the_host_writes_during_an_apply_is_never_lost() {
    with_project(Storage::Memory, |project| {
        let expected = Expected::new(project);
        let paths = [
            "edited",
            "deleted",
            "empty",
            "gone/deep/late",
            "file-to-folder",
            "folder-to-file/x",
        ];
        let mut conflicts = 0;
        // The first rename is the first change on the host, and the last check comes before it.
        for renames in [1, 3, 5, 7, 9] {
            for path in paths {
                set_up(project);
                let stepped =
                    Stepped::start(project.ctx, project.command("boundary workspace apply try"));
                for _ in 0..renames {
                    while stepped.next_change().unwrap() != libc::SYS_renameat2 {}
                }
                let is_written = fs::write(project.path(path), "the host's").is_ok();
                let outcome = stepped.finish();
                let mut host = read_tree(&project.path(""));
                if is_written {
                    let entry = host.remove(std::path::Path::new(path));
                    assert!(
                        matches!(&entry, Some(Entry::File { text, .. }) if text == "the host\\'s"),
                        "{path} at rename {renames}: {entry:?} {outcome:?}"
                    );
                }
                if outcome.ending != Exited(0) {
                    assert_eq!(outcome.ending, Exited(1), "{outcome:?}");
                    let mut others = expected.first.clone();
                    others.remove(std::path::Path::new(path));
                    assert_eq!(host, others, "{path} at rename {renames}");
                    conflicts += 1;
                }
            }
        }
        assert!(conflicts >= paths.len(), "{conflicts}");
    });
}
