//! Finds the git folders that belong to a work tree.

use std::path::{Path, PathBuf};

use super::config::ConfigFile;

/// Returns the git folder of a linked work tree or a submodule, whose `.git` is a file. For a
/// linked work tree, that is the folder which it shares with the main one.
///
/// An earlier command may have written the `.git` file, so the file is trusted only if the folder
/// that it names points back to this work tree.
pub(super) fn linked_git_folder(work_tree: &Path) -> Option<PathBuf> {
    let dot_git = work_tree.join(".git");
    let pointer = read_regular_file(&dot_git)?;
    let target = pointer.strip_prefix("gitdir:")?.trim();
    let git_folder = work_tree.join(target).canonicalize().ok()?;

    // A linked work tree's folder points back through its `gitdir` file.
    if let Some(back_pointer) = read_regular_file(&git_folder.join("gitdir")) {
        if !resolves_to(&git_folder.join(back_pointer.trim()), &dot_git) {
            return None;
        }
        return common_folder(&git_folder);
    }

    // A submodule's folder points back through `core.worktree`.
    let config = ConfigFile::read(&git_folder.join("config"), Path::new("/"));
    for setting in config.own_settings() {
        if setting.is("core", "worktree")
            && let Some(value) = &setting.value
            && resolves_to(&git_folder.join(value), work_tree)
        {
            return Some(git_folder);
        }
    }
    None
}

/// Returns `COMMON` for a folder `COMMON/worktrees/NAME`, provided that it holds git's objects.
fn common_folder(git_folder: &Path) -> Option<PathBuf> {
    let worktrees = git_folder.parent()?;
    let common = worktrees.parent()?;
    if worktrees.ends_with("worktrees") && common.join("objects").is_dir() {
        Some(common.into())
    } else {
        None
    }
}

/// Returns the folders directly inside `folder`, without following links.
pub(super) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    if folder.is_symlink() {
        return Vec::new();
    }
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    entries
        .filter_map(Result::ok)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect()
}

fn resolves_to(path: &Path, expected: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == expected)
}

/// Reads a file unless it is of another kind, such as a FIFO, which would block.
fn read_regular_file(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    std::fs::read_to_string(path).ok()
}
