//! Keeps git from committing a tracked path that is hidden as if it had been emptied or deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_git::index;

use super::repository::{Repository, read_file};
use crate::layout::{Layout, View};

/// The indexes that are read may have this many bytes together.
const MAX_INDEX_BYTES: u64 = 128 << 20;

/// Makes each of the `hidden` paths unreadable if a repository that can be committed to tracks it.
pub(crate) fn close_tracked_paths(layout: &mut Layout, hidden: &[PathBuf]) {
    let mut by_work_tree: BTreeMap<&Path, BTreeSet<&[u8]>> = BTreeMap::new();
    for path in hidden {
        let mut above = path.ancestors().skip(1);
        if let Some(work_tree) = above.find(|folder| folder.join(".git").exists())
            && let Ok(relative) = path.strip_prefix(work_tree)
        {
            let paths = by_work_tree.entry(work_tree).or_default();
            paths.insert(relative.as_os_str().as_bytes());
        }
    }
    let mut allowance = MAX_INDEX_BYTES;
    for (work_tree, paths) in by_work_tree {
        if let Some(repository) = Repository::at(work_tree)
            && layout.can_be_changed(&repository.git_folder)
            && let Some(index) = read_file(&repository.git_folder.join("index"), allowance)
        {
            allowance -= index.len() as u64;
            let tracked = tracked_among(&paths, &index);
            close(layout, work_tree, &tracked);
        }
    }
}

/// Returns those of the relative paths that are in the index, or are folders of what is in it.
fn tracked_among<'a>(paths: &BTreeSet<&'a [u8]>, index: &[u8]) -> BTreeSet<&'a [u8]> {
    let mut tracked = BTreeSet::new();
    // Git refuses an index that is not valid, so nothing is committed from one.
    let Some(hash_size) = index::hash_size(index) else {
        return tracked;
    };
    index::for_each_entry(index, hash_size, |entry| {
        for end in 1..=entry.path.len() {
            if entry.is_compared() && matches!(entry.path.get(end), None | Some(b'/')) {
                tracked.extend(paths.get(&entry.path[..end]).copied());
            }
        }
    });
    tracked
}

fn close(layout: &mut Layout, work_tree: &Path, tracked: &BTreeSet<&[u8]>) {
    let mut first_closed = None;
    for relative in tracked {
        let path = work_tree.join(OsStr::from_bytes(relative));
        if path.is_dir() && has_grant_below(layout, &path) {
            layout.warn(format!(
                "git tracks {path:?}, and would commit its hidden files as deleted; hide those \
                 files instead of the folder"
            ));
        } else {
            first_closed.get_or_insert_with(|| path.clone());
            layout.repositories.unreadable.insert(path);
        }
    }
    if let Some(path) = first_closed {
        layout.warn(format!(
            "hidden paths that git tracks, such as {path:?}, are unreadable, so that no commit \
             empties them; to have git pass over a file, use git update-index --skip-worktree"
        ));
    }
}

/// The command must be able to enter such a folder.
fn has_grant_below(layout: &Layout, folder: &Path) -> bool {
    layout.entries().iter().any(|entry| {
        matches!(
            entry.view,
            View::Writable | View::ReadOnly | View::Overlay(_)
        ) && entry.path.starts_with(folder)
            && entry.path != folder
    })
}
