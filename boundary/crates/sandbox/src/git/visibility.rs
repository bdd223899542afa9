//! Finds the repositories that a command works in, and shows their parts that lie elsewhere.

use std::collections::BTreeSet;
use std::env::var_os;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::repository::{Repository, named_by_dot_git};
use crate::config::{Config, WorkingPaths};
use crate::layout::{Layout, Overlay, Purpose, View};

/// These variables name parts of a repository.
const PATH_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// The folders in which the command is expected to use git.
pub(crate) struct Tops {
    /// The folders that the command can change, and the work tree around the working directory.
    pub(super) folders: BTreeSet<PathBuf>,
    pub(super) repositories: Vec<Repository>,
}

/// Shows the work tree around the working directory, and the git folders that point back to their
/// work trees. The grants must be in the layout already.
pub(crate) fn show_repositories(layout: &mut Layout, paths: &WorkingPaths) -> Tops {
    let mut folders = changeable_entries(layout);
    if let Some(work_tree) = enclosing_work_tree(layout, paths) {
        // A build in a subfolder needs to read the rest of its repository.
        show_if_replaced(layout, work_tree);
        folders.insert(work_tree.into());
    }
    let mut repositories = Vec::new();
    for folder in &folders {
        if let Some(repository) = Repository::at(folder) {
            show_git_folder(layout, paths, &repository, folder);
            repositories.push(repository);
        }
    }
    // Git outside obeys the caller's repository, even if the command is given another.
    let of_command = |name: &str| paths.command.variable(name).map(OsString::from);
    repositories.extend(repository_from_variables(paths, of_command));
    if of_command("GIT_DIR") != var_os("GIT_DIR") {
        repositories.extend(repository_from_variables(paths, |name| var_os(name)));
    }
    Tops {
        folders,
        repositories,
    }
}

/// Finds the repositories at the tops of the folders that the command can change, and shows no more.
pub(crate) fn find_repositories(layout: &Layout) -> Tops {
    let folders = changeable_entries(layout);
    let repositories = folders
        .iter()
        .filter_map(|folder| Repository::at(folder))
        .collect();
    Tops {
        folders,
        repositories,
    }
}

fn show_git_folder(layout: &mut Layout, paths: &WorkingPaths, repository: &Repository, top: &Path) {
    let is_inside = |work_tree| repository.git_folder.starts_with(work_tree);
    if repository.work_tree.as_ref().is_none_or(is_inside) {
        return;
    }
    let Some(folder) = repository.confirmed_folder(paths) else {
        return;
    };
    if layout.has_entry(folder) || layout.can_be_changed(folder) || paths.has_home_within(folder) {
        return;
    }
    if is_writable(layout, top) {
        layout.add(folder, View::Writable);
    } else if layout.can_be_changed(top) {
        layout.add(
            folder,
            View::Overlay(Overlay::new(folder, Purpose::Granted)),
        );
    } else {
        show_if_replaced(layout, folder);
    }
}

fn repository_from_variables(
    paths: &WorkingPaths,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Option<Repository> {
    let resolve = |name| paths.cwd.join(variable(name)?).canonicalize().ok();
    let git_folder = resolve("GIT_DIR")?;
    let work_tree = resolve("GIT_WORK_TREE").unwrap_or_else(|| paths.cwd.clone());
    Some(Repository::new(Some(work_tree), git_folder))
}

pub(super) fn enclosing_work_tree<'a>(
    layout: &Layout,
    paths: &'a WorkingPaths,
) -> Option<&'a Path> {
    for folder in paths.writable_cwd.as_ref()?.ancestors() {
        // A repository at a home or at a folder such as `/tmp` would expose all of that folder.
        if layout.views_at(folder).any(View::is_tmpfs) || paths.has_home_within(folder) {
            return None;
        }
        if folder.join(".git").exists() {
            return Some(folder);
        }
    }
    None
}

fn show_if_replaced(layout: &mut Layout, folder: &Path) {
    if layout.view_of(folder).is_some_and(View::is_tmpfs) {
        layout.add(folder, View::ReadOnly);
    }
}

/// Names the flag for each part of a repository that stays hidden.
pub(super) fn warn_of_hidden_parts(layout: &mut Layout, config: &Config, tops: &Tops) {
    let mut parts = BTreeSet::new();
    for repository in &tops.repositories {
        parts.insert(repository.common_folder.clone());
        if !repository.git_folder.starts_with(&repository.common_folder) {
            parts.insert(repository.git_folder.clone());
        }
        if let Some(work_tree) = &repository.work_tree
            && !is_hidden(layout, config, &repository.git_folder)
            && let Some(named) = named_by_dot_git(work_tree)
        {
            let named = named.read_link().unwrap_or(named);
            keep_path_working(layout, &named, &repository.git_folder);
        }
    }
    for name in PATH_VARIABLES {
        let Some(value) = config.paths.command.variable(name) else {
            continue;
        };
        for path in std::env::split_paths(value) {
            parts.extend(config.paths.cwd.join(path).canonicalize());
        }
    }
    for part in parts {
        // Whoever hides a part by name needs no advice.
        let is_hidden_by_name = layout.view_of(&part) == Some(&View::Hidden);
        if is_hidden(layout, config, &part) && !is_hidden_by_name {
            layout.warnings.push(format!(
                "git needs a path that is hidden; if it belongs to this repository, add --write {part:?}"
            ));
        }
    }
}

/// Adds a link if git knows the folder `real` by another path, which the sandbox has replaced.
pub(super) fn keep_path_working(layout: &mut Layout, named: &Path, real: &Path) {
    let is_plain = !named.components().any(|part| part == Component::ParentDir);
    if named != real && is_plain && layout.view_of(named).is_some_and(View::is_tmpfs) {
        let link: PathBuf = named.components().collect();
        layout.add(link, View::Link(real.into()));
    }
}

/// Returns whether the command cannot see what the host has at this real path.
pub(super) fn is_hidden(layout: &Layout, config: &Config, path: &Path) -> bool {
    match layout.view_of(path) {
        Some(view) => view.is_tmpfs() || *view == View::Hidden,
        None => config.has_own_root(),
    }
}

pub(super) fn is_writable(layout: &Layout, path: &Path) -> bool {
    layout.view_of(path) == Some(&View::Writable)
}

/// Returns the paths that have an entry through which the command changes the host.
pub(super) fn writable_entries(layout: &Layout) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for entry in layout.entries() {
        if entry.view == View::Writable && is_writable(layout, &entry.path) {
            paths.insert(entry.path.clone());
        }
    }
    paths
}

/// Returns those paths, and the ones whose changes a workspace keeps for review.
pub(super) fn changeable_entries(layout: &Layout) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for entry in layout.entries() {
        if matches!(entry.view, View::Writable | View::Overlay(_))
            && layout.can_be_changed(&entry.path)
        {
            paths.insert(entry.path.clone());
        }
    }
    paths
}
