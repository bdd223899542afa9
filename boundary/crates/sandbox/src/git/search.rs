//! Searches the writable folders, after a run, for the repositories that the plan does not know.
//!
//! A folder's times say nothing of what lies deeper in it, so every folder has to be read.

use std::collections::VecDeque;
use std::fs::{self, ReadDir};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_supervisor::writer::print_error;
use rustix::fs::Mode;

use super::inspection::Inspector;
use super::repository::is_git_folder;
use super::visibility::writable_entries;
use crate::config::Config;
use crate::layout::{Layout, View};

/// The search gives up, with a warning, after this long.
const TIME_LIMIT: Duration = Duration::from_secs(3);

struct Search<'a> {
    inspector: Inspector<'a>,
    /// Outer folders come first, because git is most likely to be used in them.
    queue: VecDeque<PathBuf>,
    deadline: Instant,
}

/// Disarms what the command planted in new and nested repositories.
pub(crate) fn inspect_other_repositories(layout: &Layout, config: &Config) {
    let mut search = Search {
        inspector: Inspector::new(layout, config),
        queue: VecDeque::new(),
        deadline: Instant::now() + TIME_LIMIT,
    };
    for top in writable_entries(layout) {
        let count = search.queue.len();
        search.visit(&top);
        if is_shared(&top, config) {
            search.queue.truncate(count);
        }
    }
    while let Some(folder) = search.queue.pop_front() {
        if !search.visit(&folder) {
            print_error(format_args!(
                "warning: the search for planted repositories stopped after {TIME_LIMIT:?}, at \
                 {folder:?}; check those that deep or deeper before you use git in them"
            ));
            break;
        }
    }
    search.inspector.finish();
}

/// Returns whether the folder is one such as `/`, a home or `/tmp`, in which most changes are the
/// work of other programs.
fn is_shared(folder: &Path, config: &Config) -> bool {
    let is_sticky = |metadata: fs::Metadata| metadata.mode() & Mode::SVTX.bits() != 0;
    let is_system_folder = folder.components().count() <= 3;
    folder.parent().is_none()
        || config.paths.homes.iter().any(|home| home == folder)
        || (is_system_folder && folder.metadata().is_ok_and(is_sticky))
}

impl Search<'_> {
    /// Checks a folder and queues its subfolders. It returns false once the time is up.
    fn visit(&mut self, folder: &Path) -> bool {
        let layout = self.inspector.layout;
        let is_known = layout.repositories.git_folders.contains(folder);
        let (mut has_head, mut has_dot_git) = (false, false);
        for entry in self.open(folder).into_iter().flatten().flatten() {
            if Instant::now() > self.deadline {
                return false;
            }
            let name = entry.file_name();
            has_head |= name == "HEAD";
            has_dot_git |= name == ".git";
            // A known git folder's objects are many, and no work tree can lie among them.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !(is_known && name == "objects")
            {
                let path = entry.path();
                // A folder with an entry of its own is either not writable, or one of the tops.
                if layout.views_at(&path).all(|view| *view == View::Pinned) {
                    self.queue.push_back(path);
                }
            }
        }
        if has_head || has_dot_git {
            self.inspector.unlock(folder);
        }
        let is_dot_git_a_folder = || {
            folder
                .join(".git")
                .symlink_metadata()
                .is_ok_and(|m| m.is_dir())
        };
        if has_dot_git && !is_dot_git_a_folder() {
            self.inspector.check_dot_git(folder);
        }
        if has_dot_git && has_head && !is_known && is_git_folder(folder) {
            self.inspector.check_embedded_git_folder(folder);
        } else if !is_known && (folder.ends_with(".git") || (has_head && is_git_folder(folder))) {
            self.inspector.check_git_folder(folder);
        }
        Instant::now() <= self.deadline
    }

    fn open(&mut self, folder: &Path) -> Option<ReadDir> {
        match fs::read_dir(folder) {
            Ok(entries) => Some(entries),
            Err(_) if self.inspector.unlock(folder) => fs::read_dir(folder).ok(),
            Err(_) => None,
        }
    }
}
