//! Takes the dangerous settings out of a configuration that a command has changed.

use std::collections::BTreeSet;
use std::path::Path;

use boundary_git::config::{Setting, parse};
use boundary_git::harmless::is_harmless;

use super::repository::{MAX_FILE_SIZE, is_git_folder, read_file};
use super::visibility::is_writable;
use crate::layout::Layout;

/// Returns the text that should replace the configuration at `path`, or nothing if it has gained no
/// dangerous setting. `original` is its text before the run.
pub(super) fn harmless_version(path: &Path, original: &[u8], layout: &Layout) -> Option<Vec<u8>> {
    let text = match read_file(path, MAX_FILE_SIZE) {
        Some(text) if !path.is_symlink() => text,
        _ => return Some(original.into()),
    };
    if text == original {
        return None;
    }
    let (settings, bad_line) = parse(&text);
    if bad_line.is_some() {
        return Some(original.into());
    }
    let old_settings = parse(original).0;
    let old_texts: BTreeSet<_> = old_settings.iter().map(Setting::to_text).collect();
    let old_names: BTreeSet<_> = old_settings.iter().map(name_of).collect();
    // The original keeps its comments and its values, and gains the harmless settings that it lacked.
    let mut kept = original.to_vec();
    if !kept.is_empty() {
        kept.push(b'\n');
    }
    let mut has_dropped = false;
    for setting in &settings {
        let text = setting.to_text();
        if old_texts.contains(&text) {
            continue;
        }
        if !may_stay(setting, path.parent()?, layout) {
            has_dropped = true;
        } else if !old_names.contains(&name_of(setting)) {
            kept.extend(text);
        }
    }
    has_dropped.then_some(kept)
}

fn name_of(setting: &Setting) -> (&str, Option<&[u8]>, &str) {
    (
        &setting.section,
        setting.subsection.as_deref(),
        &setting.key,
    )
}

fn may_stay(setting: &Setting, git_folder: &Path, layout: &Layout) -> bool {
    if setting.section != "core" || setting.key != "worktree" {
        return is_harmless(setting);
    }
    // A checkout on the host would write to this folder.
    let value = setting.value.as_deref().unwrap_or_default();
    match git_folder.join(value).canonicalize() {
        Ok(work_tree) => {
            is_writable(layout, &work_tree) && !work_tree.ancestors().any(is_git_folder)
        }
        Err(_) => false,
    }
}
