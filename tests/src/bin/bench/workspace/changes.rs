//! Changes a tree's files in a workspace, and times the operations on those changes.

use std::cell::Cell;
use std::time::Duration;

use super::tree::{CHANGED_FILES, CHANGED_PATTERN, Tree, edit_script, run};

/// This wrapper runs a command in the workspace.
pub const IN_WORKSPACE: &str = "boundary run --quiet --workspace changed";
/// This wrapper does the same while [`Changes::hold`] keeps a boundary alive.
pub const IN_LIVE_BOUNDARY: &str = "boundary exec --state @/workspace-state";

/// The workspace named `changed`. It counts its edits, so that every result can be checked.
pub struct Changes<'a> {
    tree: &'a Tree<'a>,
    added_lines: Cell<usize>,
    snapshots: Cell<usize>,
}

impl<'a> Changes<'a> {
    pub fn new(tree: &'a Tree<'a>) -> Self {
        let changes = Self {
            tree,
            added_lines: Cell::new(0),
            snapshots: Cell::new(0),
        };
        changes.edit_all(IN_WORKSPACE);
        changes
    }

    pub fn edit_all(&self, wrapper: &str) {
        self.tree.run_script(wrapper, &edit_script(CHANGED_PATTERN));
        self.added_lines.update(|lines| lines + CHANGED_FILES);
    }

    /// Takes snapshots that each change one file of the tree. Each also adds a file to `/tmp`,
    /// which no later edit replaces, so that the old snapshots still matter.
    pub fn add_history(&self, snapshots: usize) {
        for number in 0..snapshots {
            let edit = edit_script(&format!("src/{number}/text0.txt"));
            let script = format!("{edit}; echo note > /tmp/note{number}");
            self.tree.run_script(IN_WORKSPACE, &script);
            self.added_lines.update(|lines| lines + 1);
            self.snapshot();
        }
    }

    pub fn hold(&self) {
        self.tree
            .run("boundary hold --quiet --workspace changed --detach --state @/workspace-state");
    }

    pub fn stop(&self) {
        self.tree.run("boundary stop --state @/workspace-state");
    }

    pub fn time_diff(&self) -> Duration {
        self.edit_all(IN_WORKSPACE);
        self.checked_diff("changed")
    }

    /// Times a snapshot of files that were all changed just before, through the wrapper.
    pub fn time_snapshot(&self, wrapper: &str) -> Duration {
        self.edit_all(wrapper);
        let time = self.snapshot();
        // A fork shows whether the snapshot really holds the changes.
        self.time_fork();
        time
    }

    /// Times a fork of the newest snapshot. Nothing may have been edited since that was taken.
    pub fn time_fork(&self) -> Duration {
        // The source is added apart, because `@` in the words would stand for a folder.
        let source = format!("changed@s{}", self.snapshots.get());
        let mut fork = self.tree.command("boundary workspace fork");
        let time = run(fork.args([&source, "fork"])).time;
        self.checked_diff("fork");
        self.tree.run("boundary workspace remove fork");
        time
    }

    fn snapshot(&self) -> Duration {
        self.snapshots.update(|count| count + 1);
        let number = self.snapshots.get();
        let words = format!("boundary workspace snapshot changed s{number}");
        self.tree.run(&words).time
    }

    /// Times a diff, which must show every edit so far and nothing else.
    fn checked_diff(&self, name: &str) -> Duration {
        let diff = self
            .tree
            .run(&format!("boundary workspace diff --stat {name}"));
        let lines = self.added_lines.get();
        let total = format!(" {CHANGED_FILES} files changed, {lines} insertions(+)");
        assert_eq!(diff.output.lines().last(), Some(total.as_str()));
        diff.time
    }
}
