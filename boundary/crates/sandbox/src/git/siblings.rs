//! Keeps git from taking a hidden work tree for a deleted one.
//!
//! Git prunes the index and `HEAD` of a linked work tree whose `.git` file is missing, and then
//! collects their objects. A placeholder for that file prevents both, without changing the host.

use std::path::Path;

use boundary_supervisor::writer::print_line;

use super::changes::has_changed;
use super::repository::read_pointer;
use super::visibility::{is_hidden, is_writable};
use crate::config::Config;
use crate::layout::{Layout, View};

/// This is no valid `.git` file, so git refuses to use, move or remove the work tree.
const PLACEHOLDER: &str = "The sandbox hides this work tree.\n";

/// Adds a placeholder for the work tree of `COMMON/worktrees/NAME`, if it exists and is hidden.
pub(super) fn keep_if_hidden(layout: &mut Layout, config: &Config, git_folder: &Path) {
    let Some(dot_git) = read_pointer(git_folder, "gitdir") else {
        return;
    };
    if !dot_git.ends_with(".git") || dot_git.symlink_metadata().is_err() {
        return;
    }
    let Some(named) = dot_git.parent() else {
        return;
    };
    let Ok(real) = named.canonicalize() else {
        return;
    };
    add_placeholder(layout, config, &real);
    // Git looks under the path that it recorded, which may lead through a hidden link.
    if named != real && !named.iter().any(|part| part == "..") {
        add_placeholder(layout, config, named);
    }
}

/// Tells the user if the command added this work tree in a folder that ends with the sandbox.
pub(super) fn warn_if_thrown_away(layout: &Layout, config: &Config, git_folder: &Path) {
    if let Some(dot_git) = read_pointer(git_folder, "gitdir")
        && let Some(work_tree) = dot_git.parent()
        && is_hidden(layout, config, work_tree)
        && !work_tree.exists()
    {
        print_line(format_args!(
            "warning: the work tree {work_tree:?} ended with the sandbox, and only what was \
             committed or staged in it remains; to keep one, add it below a --write folder"
        ));
    }
}

/// Returns whether the user added or moved this work tree during the run. Its git folder then has
/// a new pointer back to `dot_git`, in a place where the command could not write one.
pub(super) fn was_linked_from_outside(layout: &Layout, git_folder: &Path, dot_git: &Path) -> bool {
    let pointer = git_folder.join("gitdir");
    let is_new = |metadata| has_changed(layout, &metadata);
    !is_writable(layout, &pointer)
        && !layout.repositories.sealed_files.contains_key(&pointer)
        && pointer.symlink_metadata().is_ok_and(is_new)
        && read_pointer(git_folder, "gitdir").is_some_and(|named| is_same_place(&named, dot_git))
}

/// Only the folder's links are followed, since the command may have made `.git` itself a link.
fn is_same_place(named: &Path, dot_git: &Path) -> bool {
    let work_tree = named.parent().and_then(|folder| folder.canonicalize().ok());
    named.ends_with(".git") && work_tree.as_deref() == dot_git.parent()
}

fn add_placeholder(layout: &mut Layout, config: &Config, work_tree: &Path) {
    let dot_git = work_tree.join(".git");
    if !is_hidden(layout, config, &dot_git) || layout.has_entry(&dot_git) {
        return;
    }
    // The folder is read-only, so that removing the work tree fails instead of seeming to succeed.
    if !layout.has_entry(work_tree) {
        layout.add(work_tree, View::ReadOnlyTmpfs);
    }
    layout.add(dot_git, View::File(PLACEHOLDER.into()));
}
