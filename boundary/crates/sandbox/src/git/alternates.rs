//! Shows the folders that a repository borrows objects from.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::first_use;
use super::repository::{MAX_POINTER_SIZE, path_in, read_file};
use super::visibility::{is_hidden, keep_path_working};
use crate::config::Config;
use crate::layout::{Layout, View};

/// Git ignores the alternates of a folder that it reached through more steps than this.
const MAX_CHAIN: usize = 5;

/// A repository may borrow from this many folders, directly or not.
const MAX_ALTERNATES: usize = 64;

/// Shows what `git_folder` borrows from, read-only, or names the flag where that is not safe.
/// It shows nothing unless `may_trust` is set, and returns how many paths it has looked at.
pub(super) fn show_alternates(
    layout: &mut Layout,
    config: &Config,
    git_folder: &Path,
    may_trust: bool,
) -> usize {
    let mut seen = BTreeSet::new();
    let mut count = 0;
    let mut queue = VecDeque::from([(git_folder.join("objects"), 0, may_trust)]);
    while let Some((objects, depth, is_chain_trusted)) = queue.pop_front() {
        let file = objects.join("info/alternates");
        let text = read_file(&file, MAX_POINTER_SIZE).unwrap_or_default();
        for line in text.split(|&byte| byte == b'\n') {
            let Some(named) = named_folder(&objects, line) else {
                continue;
            };
            count += 1;
            if count > MAX_ALTERNATES {
                layout.warnings.push(format!(
                    "{git_folder:?} has over {MAX_ALTERNATES} alternates; show the rest with --read"
                ));
                return count;
            }
            let Ok(real) = named.canonicalize() else {
                continue;
            };
            if !seen.insert(real.clone()) {
                continue;
            }
            let is_trusted = is_chain_trusted
                && real.join("pack").is_dir()
                && !config.paths.has_home_within(&real)
                && first_use::was_written_by_user(&file, &real, &config.paths);
            if is_trusted {
                layout.repositories.trusted_alternates.insert(real.clone());
            }
            if !show(layout, config, &real, is_trusted) {
                continue;
            }
            keep_path_working(layout, &named, &real);
            if depth < MAX_CHAIN {
                queue.push_back((real, depth + 1, is_trusted));
            }
        }
    }
    count
}

/// Returns whether the command will see the folder.
fn show(layout: &mut Layout, config: &Config, folder: &Path, is_trusted: bool) -> bool {
    if !is_hidden(layout, config, folder) {
        return true;
    }
    if is_trusted && layout.view_of(folder) != Some(&View::Hidden) {
        layout.add(folder, View::ReadOnly);
        return true;
    }
    layout.warnings.push(format!(
        "the repository borrows objects from a hidden folder; if you made it do so, add --read {folder:?}"
    ));
    false
}

/// Returns the folder that a line of the alternates of `objects` names.
pub(super) fn named_folder(objects: &Path, line: &[u8]) -> Option<PathBuf> {
    let line = match line {
        [] | [b'#', ..] => return None,
        [b'"', quoted @ .., b'"'] => quoted,
        _ => line,
    };
    Some(objects.join(path_in(line)))
}
