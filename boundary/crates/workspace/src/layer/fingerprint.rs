//! Hashes what matters in two files of git's, which change all the time for no reason of note.

use std::path::Path;

use boundary_git::config::{Setting, parse};
use boundary_git::harmless::is_harmless;
use boundary_git::index;

use super::host_refs::{MAX_LOOSE_BYTES, MAX_PACKED_BYTES};
use crate::error::Result;
use crate::files::Tree;
use crate::files::content::{Digest, digest};

pub(crate) const MAX_INDEX_BYTES: u64 = 128 << 20;
pub(crate) const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Returns a digest of an index without its cached times, or of a configuration's remotes and
/// upstreams. Any other file has none.
pub(crate) fn git_digest(tree: &Tree, path: &Path) -> Result<Option<Digest>> {
    let relevant_bytes = match path.file_name().and_then(|name| name.to_str()) {
        Some("index") => tree.read(path, MAX_INDEX_BYTES)?.and_then(index_entries),
        Some("config") => tree.read(path, MAX_CONFIG_BYTES)?.and_then(settings_text),
        _ => None,
    };
    Ok(relevant_bytes.map(|bytes| digest(&bytes)))
}

/// Returns what merging one of git's files needs besides its digest. For `packed-refs` that is its
/// own text, and for an index it is the `HEAD` beside it.
pub(super) fn git_context(tree: &Tree, path: &Path) -> Result<Option<Vec<u8>>> {
    match path.file_name().and_then(|name| name.to_str()) {
        Some("index") => tree.read(path.with_file_name("HEAD"), MAX_LOOSE_BYTES),
        Some("packed-refs") if !tree.has(path)? => Ok(Some(Vec::new())),
        Some("packed-refs") => tree.read(path, MAX_PACKED_BYTES),
        _ => Ok(None),
    }
}

fn index_entries(index: Vec<u8>) -> Option<Vec<u8>> {
    let mut entries = Vec::new();
    let extensions = index::for_each_entry(&index, index::hash_size(&index)?, |entry| {
        entries.extend(entry.mode.to_be_bytes());
        entries.extend(entry.flags.into_iter().flat_map(u16::to_be_bytes));
        entries.extend(entry.object);
        entries.extend(entry.path);
        entries.push(0);
    })?;
    // A split index has most of its entries in another file, which this extension names.
    if extensions.windows(4).any(|signature| signature == b"link") {
        return None;
    }
    Some(entries)
}

fn settings_text(config: Vec<u8>) -> Option<Vec<u8>> {
    let settings = sorted_settings(&config, is_carried_setting)?;
    Some(settings.iter().flat_map(Setting::to_text).collect())
}

/// Returns the chosen settings, by name, or `None` if git would refuse the text.
pub(crate) fn sorted_settings(
    config: &[u8],
    is_chosen: impl Fn(&Setting) -> bool,
) -> Option<Vec<Setting>> {
    let (mut settings, None) = parse(config) else {
        return None;
    };
    settings.retain(is_chosen);
    // The sort is stable, because the order of one key's values matters.
    settings.sort_by_cached_key(|s| (s.section.clone(), s.subsection.clone(), s.key.clone()));
    Some(settings)
}

pub(crate) fn is_carried_setting(setting: &Setting) -> bool {
    matches!(&*setting.section, "remote" | "branch" | "submodule") && is_harmless(setting)
}
