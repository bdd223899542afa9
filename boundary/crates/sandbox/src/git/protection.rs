//! Plans which parts of a repository are shown, and which are sealed.

use std::path::Path;

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;

use super::repository::{linked_git_folder, subfolders};
use crate::config::WorkingPaths;
use crate::layout::{Layout, View};

/// These names in a git folder tell git what to run, or where to look for that.
const SEALED_NAMES: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// The search for the git folders of submodules and work trees goes this many folders deep.
const MAX_DEPTH: usize = 8;

/// Shows the repository around a writable working directory.
///
/// A build in a subfolder needs to read the rest of its repository, even where that lies in a
/// folder that the sandbox replaces.
pub(crate) fn show_enclosing_repository(layout: &mut Layout, paths: &WorkingPaths) {
    let Some(work_tree) = enclosing_work_tree(layout, paths) else {
        return;
    };
    // A work tree that has an entry of its own is a grant, and has been protected as such.
    if layout.view_of(work_tree) == Some(&View::Writable) && !layout.has_entry(work_tree) {
        protect_work_tree(layout, work_tree);
    }
    show_if_replaced(layout, work_tree);
    if let Some(git_folder) = linked_git_folder(work_tree) {
        show_if_replaced(layout, &git_folder);
    }
}

fn enclosing_work_tree<'a>(layout: &Layout, paths: &'a WorkingPaths) -> Option<&'a Path> {
    for folder in paths.writable_cwd.as_ref()?.ancestors() {
        // A repository at a home or at a folder such as `/tmp` would expose all of that folder.
        let is_replaced = layout
            .entries()
            .iter()
            .any(|entry| entry.path == folder && entry.view.is_tmpfs());
        if is_replaced || paths.has_home_within(folder) {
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

/// Protects the repository of a writable folder, if that folder is the top of a work tree.
pub(crate) fn protect_work_tree(layout: &mut Layout, work_tree: &Path) {
    let dot_git = work_tree.join(".git");
    if !dot_git.exists() {
        return;
    }
    if dot_git.is_file() {
        layout.seal(&dot_git);
        if let Some(git_folder) = linked_git_folder(work_tree) {
            // A commit writes to the git folder, which lies outside this work tree.
            if !layout.has_entry(&git_folder) {
                layout.add(&git_folder, View::Writable);
            }
            protect_git_folders(layout, &git_folder, 0);
        }
        return;
    }
    layout.pin(&dot_git);
    if let Ok(git_folder) = dot_git.canonicalize()
        && git_folder.starts_with(work_tree)
    {
        protect_git_folders(layout, &git_folder, 0);
    }
}

/// Protects `folder` if it is a git folder, and then the git folders below it.
fn protect_git_folders(layout: &mut Layout, folder: &Path, depth: usize) {
    let has_config = folder.join("config").is_file();
    // `HEAD` alone cannot decide this, because an earlier command may have removed it.
    let is_git_folder =
        has_config || folder.join("commondir").is_file() || folder.join("HEAD").is_file();
    if is_git_folder {
        for name in SEALED_NAMES {
            let path = folder.join(name);
            if path.symlink_metadata().is_ok() {
                seal_with_link_target(layout, &path);
            } else if name == "hooks" && has_config {
                layout.seal(&path);
                layout.missing_hooks_folders.push(path);
            } else {
                layout.must_stay_absent.push(path);
            }
        }
    }
    if depth >= MAX_DEPTH {
        return;
    }
    let parents = if is_git_folder {
        vec![folder.join("modules"), folder.join("worktrees")]
    } else {
        // A submodule's name may have slashes, so a plain folder can hold more git folders.
        vec![folder.into()]
    };
    for parent in parents {
        for subfolder in subfolders(&parent) {
            protect_git_folders(layout, &subfolder, depth + 1);
        }
    }
}

fn seal_with_link_target(layout: &mut Layout, path: &Path) {
    layout.seal(path);
    if let Ok(real) = path.canonicalize()
        && real != path
    {
        layout.seal(&real);
    }
}

/// Creates on the host the hooks folders that the layout seals but found missing.
pub(crate) fn create_hooks_folders(layout: &mut Layout) -> Result<(), StepError> {
    for folder in std::mem::take(&mut layout.missing_hooks_folders) {
        let Err(error) = std::fs::create_dir(&folder) else {
            continue;
        };
        match Errno::from_io_error(&error) {
            Some(Errno::EXIST) => {}
            // The command has no more right to create the folder than this process has.
            Some(Errno::ACCESS | Errno::ROFS) => layout.must_stay_absent.push(folder),
            _ => return Err(error).step("make the repository's hooks folder"),
        }
    }
    Ok(())
}
