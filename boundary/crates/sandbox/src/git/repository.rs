//! Reads how a repository is laid out, as gitrepository-layout(5) describes it.
//!
//! An earlier command may have written any of these files, so no read blocks or is unbounded.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_git::folder::has_markers;

use super::config::read_bounded;
use super::named_paths::NamedPaths;
use crate::config::WorkingPaths;

/// A file that only names other paths may have this many bytes.
pub(super) const MAX_POINTER_SIZE: u64 = 64 << 10;

/// Any other file of git's that is read may have this many bytes.
pub(super) const MAX_FILE_SIZE: u64 = 1 << 20;

/// The hooks that githooks(5) lists.
pub(super) const HOOK_NAMES: [&str; 28] = [
    "applypatch-msg",
    "commit-msg",
    "fsmonitor-watchman",
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];

/// The configuration files of a git folder.
pub(super) const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];

/// The lists of the steps that a rebase, a cherry-pick or a revert has yet to take.
pub(super) const TODO_FILES: [&str; 2] = ["rebase-merge/git-rebase-todo", "sequencer/todo"];

/// This file names the merge strategy of a rebase, which can be a program.
pub(super) const STRATEGY_FILE: &str = "rebase-merge/strategy";

/// This file names the merge strategy of a cherry-pick or a revert, in the form of a configuration.
pub(super) const SEQUENCER_OPTIONS: &str = "sequencer/opts";

/// This file lists the folders that a repository borrows objects from.
pub(super) const ALTERNATES_FILE: &str = "objects/info/alternates";

/// Git itself must be able to change these files, so the plan keeps a copy to compare them with.
pub(super) const REMEMBERED_FILES: [&str; 6] = [
    "HEAD",
    ALTERNATES_FILE,
    STRATEGY_FILE,
    SEQUENCER_OPTIONS,
    TODO_FILES[0],
    TODO_FILES[1],
];

/// The real paths of the parts of a repository.
pub(super) struct Repository {
    pub(super) work_tree: Option<PathBuf>,
    pub(super) git_folder: PathBuf,
    /// This differs from the git folder in a linked work tree, which shares it with the others.
    pub(super) common_folder: PathBuf,
}

impl Repository {
    /// Returns the repository that git finds in `folder` itself, without searching upwards.
    pub(super) fn at(folder: &Path) -> Option<Self> {
        if let Some(git_folder) = resolve_dot_git(folder) {
            return Some(Self::new(Some(folder.into()), git_folder));
        }
        if is_git_folder(folder) {
            return Some(Self::new(None, folder.into()));
        }
        None
    }

    pub(super) fn new(work_tree: Option<PathBuf>, git_folder: PathBuf) -> Self {
        // The folder that `confirmed_folder` makes writable must be protected, whatever
        // `commondir` says.
        let common_folder = match owner_of_work_tree_folder(&git_folder) {
            Some(owner) if owner.join("objects").is_dir() => owner.into(),
            _ => resolve_pointer(&git_folder, "commondir").unwrap_or_else(|| git_folder.clone()),
        };
        Self {
            work_tree,
            common_folder,
            git_folder,
        }
    }

    /// Returns the folder that a commit writes to, if the git folder points back to the work tree.
    ///
    /// A command can write a `.git` that names any folder, but it cannot make a hidden folder
    /// answer.
    pub(super) fn confirmed_folder(&self, paths: &WorkingPaths) -> Option<&Path> {
        let work_tree = self.work_tree.as_ref()?;
        // A linked work tree's folder points back through its `gitdir` file.
        if let Some(dot_git) = resolve_pointer(&self.git_folder, "gitdir") {
            let common = owner_of_work_tree_folder(&self.git_folder)?;
            if dot_git == work_tree.join(".git") && common.join("objects").is_dir() {
                return Some(common);
            }
            return None;
        }
        // A submodule's folder points back through `core.worktree`.
        if NamedPaths::read(&self.git_folder, "config", paths).work_tree? == *work_tree {
            return Some(&self.git_folder);
        }
        None
    }
}

/// Returns whether `folder` has the entries by which git recognizes a git folder.
pub(super) fn is_git_folder(folder: &Path) -> bool {
    let Ok(found) =
        has_markers::<Infallible>(|name| Ok(folder.join(name).symlink_metadata().is_ok()));
    found
}

/// Returns `COMMON` for a folder `COMMON/worktrees/NAME`.
pub(super) fn owner_of_work_tree_folder(git_folder: &Path) -> Option<&Path> {
    let worktrees = git_folder.parent()?;
    if !worktrees.ends_with("worktrees") {
        return None;
    }
    worktrees.parent()
}

/// Returns the real path of the folder that the `.git` in `work_tree` is, links to or names.
pub(super) fn resolve_dot_git(work_tree: &Path) -> Option<PathBuf> {
    named_by_dot_git(work_tree)?.canonicalize().ok()
}

/// Returns the path by which git reaches the git folder of `work_tree`. It need not exist.
pub(super) fn named_by_dot_git(work_tree: &Path) -> Option<PathBuf> {
    let dot_git = work_tree.join(".git");
    if dot_git.metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let text = read_file(&dot_git, MAX_POINTER_SIZE)?;
    Some(work_tree.join(path_in(text.strip_prefix(b"gitdir: ")?)))
}

/// Returns the path that the file `name` in a git folder holds. It need not exist.
pub(super) fn read_pointer(git_folder: &Path, name: &str) -> Option<PathBuf> {
    let text = read_file(&git_folder.join(name), MAX_POINTER_SIZE)?;
    Some(git_folder.join(path_in(&text)))
}

pub(super) fn resolve_pointer(git_folder: &Path, name: &str) -> Option<PathBuf> {
    read_pointer(git_folder, name)?.canonicalize().ok()
}

/// Drops the line ends after a path. Like git, it keeps other white space.
pub(super) fn path_in(mut text: &[u8]) -> &Path {
    while let [start @ .., b'\n' | b'\r'] = text {
        text = start;
    }
    Path::new(OsStr::from_bytes(text))
}

/// Reads a regular file of up to `limit` bytes.
pub(super) fn read_file(path: &Path, limit: u64) -> Option<Vec<u8>> {
    Some(read_bounded(path, limit).ok()??.text)
}
