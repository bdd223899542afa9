//! Searches the writable folders, after a run, for the repositories that the plan does not know,
//! and for links that would redirect git's own writes.
//!
//! A folder's times say nothing of what lies deeper in it, so a full search visits every folder.
//! After a run that shows no sign of having made a file, it enters only those that changed and
//! the outermost few.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, ReadDir};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_git::config::parse;
use boundary_report::SandboxMode;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_error;
use rustix::fs::Mode;

use super::changes::{has_changed, was_uneventful};
use super::inspection::Inspector;
use super::quarantine::PREFIX;
use super::repository::{MAX_FILE_SIZE, is_git_folder, read_file};
use super::search_time::SearchTime;
use super::visibility::{is_writable, writable_entries};
use crate::config::Config;
use crate::layout::{Layout, View};

/// A search that is not full still enters this many unchanged folders.
const FEW_FOLDERS: usize = 48;

/// Git writes through any link in these parts of a git folder, and never makes one there.
const STATE_FOLDERS: [&str; 6] = [
    "logs",
    "rebase-apply",
    "rebase-merge",
    "reftable",
    "rr-cache",
    "sequencer",
];

/// Git writes to these parts too, but users keep links of their own in them.
const SHARED_FOLDERS: [&str; 4] = ["info", "modules", "refs", "worktrees"];

/// Which of the links in a folder are moved aside.
#[derive(Clone, Copy, PartialEq)]
enum Links {
    None,
    Changed,
    All,
}

struct Search<'a> {
    inspector: Inspector<'a>,
    is_full: bool,
    unchanged_count: usize,
    /// Outer folders come first, because git is most likely to be used in them.
    queue: VecDeque<(PathBuf, Links)>,
    time: SearchTime<'a>,
}

/// Disarms what the command planted in new and nested repositories.
pub(crate) fn inspect_other_repositories(
    layout: &Layout,
    config: &Config,
    event_log: &EventLog,
    is_stopping: &dyn Fn() -> bool,
) {
    let mut search = Search {
        inspector: Inspector::new(layout, config, event_log),
        is_full: config.mode == SandboxMode::Strict || !was_uneventful(layout),
        unchanged_count: 0,
        queue: VecDeque::new(),
        time: SearchTime::start(is_stopping),
    };
    let known = &layout.repositories.git_folders;
    for top in writable_entries(layout) {
        if known.contains(&top) {
            continue;
        }
        let count = search.queue.len();
        search.visit(&top, Links::None);
        if is_shared(&top, config) {
            search.queue.truncate(count);
        }
        if !search.is_full {
            search.queue_submodules(&top);
        }
    }
    for folder in known {
        if is_writable(layout, folder) {
            search.visit(folder, Links::None);
        }
    }
    while let Some((folder, links)) = search.queue.pop_front() {
        if search.may_hold_changes(&folder, links) {
            search.visit(&folder, links);
        }
        if let Some(limit) = search.time.passed_limit() {
            print_error(format_args!(
                "warning: the search for planted repositories stopped after {limit:?}, at \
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
    /// Queues the folders that git enters by itself, including those of submodules not yet cloned.
    fn queue_submodules(&mut self, work_tree: &Path) {
        let text = read_file(&work_tree.join(".gitmodules"), MAX_FILE_SIZE).unwrap_or_default();
        for setting in parse(&text).0 {
            if setting.key == "path"
                && let Some(path) = &setting.value
                && let Ok(real) = work_tree.join(path).canonicalize()
                && real.starts_with(work_tree)
            {
                self.queue.push_back((real, Links::None));
            }
        }
    }

    fn may_hold_changes(&mut self, folder: &Path, links: Links) -> bool {
        let Ok(metadata) = folder.symlink_metadata() else {
            return false;
        };
        if has_changed(self.inspector.layout, &metadata) {
            return true;
        }
        // Git's own folders are few, and are searched after every run.
        if !self.is_full && links == Links::None && !folder.ends_with(".git") {
            self.unchanged_count += 1;
            if self.unchanged_count > FEW_FOLDERS {
                return false;
            }
        }
        // A folder with two links has no subfolders. Most are such, and need not be read.
        let has_file = |name| folder.join(name).symlink_metadata().is_ok();
        metadata.nlink() != 2 || (links == Links::None && (has_file(".git") || has_file("HEAD")))
    }

    /// Returns whether this is an unchanged folder below the top of a writable one.
    fn is_old(&self, folder: &Path) -> bool {
        let layout = self.inspector.layout;
        let is_unchanged = |metadata| !has_changed(layout, &metadata);
        !layout.has_entry(folder) && folder.symlink_metadata().is_ok_and(is_unchanged)
    }

    /// Checks a folder and queues its subfolders.
    fn visit(&mut self, folder: &Path, links: Links) {
        let layout = self.inspector.layout;
        let (mut subfolders, mut found_links) = (Vec::new(), Vec::new());
        let (mut has_head, mut dot_git) = (false, None);
        for entry in self.open(folder).into_iter().flatten().flatten() {
            if self.time.passed_limit().is_some() {
                break;
            }
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else {
                continue;
            };
            has_head |= name == "HEAD";
            if name == ".git" {
                dot_git = Some(kind);
            }
            if kind.is_dir() {
                subfolders.push(name);
            } else if kind.is_symlink() {
                found_links.push(name);
            }
        }
        // A command could make `logs` look like a git folder, to have its links spared.
        let is_git_folder = self.check_repository(folder, has_head, dot_git) && links != Links::All;
        for name in found_links {
            if !is_git_folder {
                self.check_link(folder, &name, links);
            } else if name != "HEAD" {
                // An old git makes `HEAD` a link, and replaces it without writing through it.
                self.check_link(folder, &name, Links::Changed);
            }
        }
        // Even a look at each subfolder of every unchanged folder would cost too much.
        let is_rationed =
            !self.is_full && !is_git_folder && links == Links::None && self.is_old(folder);
        for name in subfolders {
            if is_rationed
                && name != ".git"
                && self.unchanged_count + self.queue.len() > FEW_FOLDERS
            {
                continue;
            }
            let is_among = |names: &[&str]| is_git_folder && names.iter().any(|one| name == *one);
            let path = folder.join(&name);
            // A folder with an entry of its own is either not writable, or one of the tops.
            if layout.repositories.git_folders.contains(&path)
                || layout.views_at(&path).any(|view| *view != View::Pinned)
                || (name == "objects" && layout.repositories.git_folders.contains(folder))
            {
                continue;
            }
            let links = if is_among(&STATE_FOLDERS) {
                Links::All
            } else if is_among(&SHARED_FOLDERS) {
                Links::Changed
            } else {
                links
            };
            self.queue.push_back((path, links));
        }
    }

    /// Checks the folder if it is a git folder or a work tree. It returns true for a git folder.
    fn check_repository(
        &mut self,
        folder: &Path,
        has_head: bool,
        dot_git: Option<fs::FileType>,
    ) -> bool {
        if has_head || dot_git.is_some() {
            self.inspector.unlock(folder);
        }
        if dot_git.is_some_and(|kind| !kind.is_dir()) {
            self.inspector.check_dot_git(folder);
        }
        let plan = &self.inspector.layout.repositories;
        if plan.git_folders.contains(folder) {
            return true;
        }
        let has_git_entries = has_head && is_git_folder(folder);
        if folder.ends_with(".git") || (has_git_entries && dot_git.is_none()) {
            self.inspector.check_git_folder(folder);
            return true;
        }
        if has_git_entries {
            self.inspector.check_embedded_git_folder(folder);
        }
        false
    }

    fn check_link(&mut self, folder: &Path, name: &OsStr, links: Links) {
        if links == Links::None || name.as_bytes().starts_with(PREFIX.as_bytes()) {
            return;
        }
        let (layout, path) = (self.inspector.layout, folder.join(name));
        // An earlier check may have put a file in the link's place.
        if let Ok(metadata) = path.symlink_metadata()
            && metadata.is_symlink()
            && is_writable(layout, &path)
            && (links == Links::All || has_changed(layout, &metadata))
        {
            self.inspector.quarantine.move_aside(&path);
        }
    }

    fn open(&mut self, folder: &Path) -> Option<ReadDir> {
        match fs::read_dir(folder) {
            Ok(entries) => Some(entries),
            Err(_) if self.inspector.unlock(folder) => fs::read_dir(folder).ok(),
            Err(_) => None,
        }
    }
}
