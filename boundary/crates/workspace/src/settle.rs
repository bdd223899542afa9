//! Brings the layers up to date once no boundary uses them: after a run, and after an `apply`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use boundary_sys::file_clock::Timestamp;
use rustix::fs::{AtFlags, unlinkat};

use crate::error::Result;
use crate::files::Tree;
use crate::layer::{Comparison, Draft, Entries, LayerWriter, Originals, Stored, StoredFolder};
use crate::store::{FolderKind, RunMarker, Workspace};

/// Records what the host has at the paths that the last run changed, unless that has been done.
pub(crate) fn finish_last_run(workspace: &mut Workspace) -> Result<()> {
    let Some(marker) = RunMarker::read(&workspace.folder)? else {
        return Ok(());
    };
    let mut has_live_apply = false;
    if let Some(upper) = workspace.upper_layer()? {
        for (number, _) in workspace.manifest.reviewed_folders() {
            let is_due = Originals::were_written_since(&upper, number, marker.started)?
                || has_new_paths(&upper, number, marker.started, workspace)?;
            if is_due && let Some(mut comparison) = Comparison::read(workspace, number)? {
                drop_refreshed_indexes(&mut comparison)?;
                comparison.save_originals(workspace)?;
                has_live_apply |= comparison.originals().has_live_apply();
            }
        }
    }
    if has_live_apply {
        return drop_what_the_host_has(workspace);
    }
    RunMarker::remove(&workspace.folder)
}

/// A path can only have come or gone if a folder has changed, so no file need be looked at.
fn has_new_paths(
    upper: &Tree,
    number: usize,
    since: Timestamp,
    workspace: &Workspace,
) -> Result<bool> {
    let mut pending = vec![PathBuf::from(number.to_string())];
    while let Some(folder) = pending.pop() {
        workspace.progress.advance("reading")?;
        if upper
            .node(&folder)?
            .is_some_and(|node| node.is_folder() && node.changed >= since)
        {
            // Preparing an empty layer for a run changes its top.
            let is_empty = upper.list(number.to_string())?.is_empty();
            return Ok(!is_empty || Originals::are_in(upper, number)?);
        }
        pending.extend(
            upper
                .list_subfolders(&folder)?
                .iter()
                .map(|name| folder.join(name)),
        );
    }
    Ok(false)
}

/// Even `git status` rewrites the index. If that copy stayed while the host made a commit, the next
/// commit in the workspace would undo the host's.
fn drop_refreshed_indexes(comparison: &mut Comparison) -> Result<()> {
    let mut dropped = BTreeSet::new();
    for pair in &comparison.pairs {
        if let Some(stored) = &pair.new
            && comparison.is_refreshed_index(pair)?
            && comparison.pairs[pair.parent]
                .new
                .is_some_and(|up| !up.hides_host)
            && !comparison.stored.is_in_base(&pair.path)?
        {
            let upper = comparison.stored.tree_of(stored);
            upper.try_at("remove", &pair.path, |folder, name| {
                unlinkat(folder, name, AtFlags::empty())
            })?;
            dropped.insert(pair.path.clone());
        }
    }
    // Only the records are used from here on, so the positions of the pairs may shift.
    comparison
        .pairs
        .retain(|pair| !dropped.contains(&pair.path));
    Ok(())
}

/// Takes all that is no longer a change out of the layers, so that the host's later edits show.
pub(crate) fn drop_what_the_host_has(workspace: &mut Workspace) -> Result<()> {
    let mut drafts = Vec::new();
    for number in 0..workspace.manifest.folders.len() {
        drafts.push(draft_of(workspace, number, keep_only_changes)?);
    }
    let store = workspace.store()?;
    let hold = store.hold()?;
    let mut base = None;
    if drafts.iter().any(|draft| draft.stored.entries.len() > 1) {
        base = Some(LayerWriter::new(&store, &workspace.progress)?.write(&drafts)?);
    }
    workspace.start_from(base)?;
    drop(hold);
    workspace.free_unused_layers()
}

/// Reads a kept folder for a new layer. `trim` may take entries and records out of a reviewed one.
pub(crate) fn draft_of(
    workspace: &Workspace,
    number: usize,
    trim: fn(&mut Comparison) -> Result<()>,
) -> Result<Draft> {
    let is_reviewed = workspace.manifest.folders[number].kind == FolderKind::Reviewed;
    if is_reviewed && let Some(mut comparison) = Comparison::read(workspace, number)? {
        trim(&mut comparison)?;
        return Ok(Draft {
            number,
            originals: Some(comparison.originals()),
            stored: comparison.stored,
        });
    }
    let (upper, base) = (workspace.upper_layer()?, workspace.base_layer()?);
    let mut originals = None;
    if is_reviewed {
        originals = Some(Originals::read(upper.iter().chain(&base), number)?);
    }
    Ok(Draft {
        number,
        stored: StoredFolder::read(upper.as_ref(), base.as_ref(), number, &workspace.progress)?,
        originals,
    })
}

/// Such a whiteout would hide a file that the host creates later.
pub(crate) fn drop_needless_whiteouts(comparison: &mut Comparison) -> Result<()> {
    let needless = comparison
        .pairs
        .iter()
        .filter(|pair| comparison.is_needless_whiteout(pair));
    let paths = BTreeSet::from_iter(needless.map(|pair| pair.path.clone()));
    let is_kept = |path: &Path| !path.ancestors().any(|above| paths.contains(above));
    if !paths.is_empty() {
        comparison
            .stored
            .entries
            .retain(|path, _| !paths.contains(path));
        comparison
            .pairs
            .retain(|pair| pair.new.is_some() || is_kept(&pair.path));
    }
    Ok(())
}

fn keep_only_changes(comparison: &mut Comparison) -> Result<()> {
    let pairs = &comparison.pairs;
    let mut is_kept = vec![false; pairs.len()];
    for (position, pair) in pairs.iter().enumerate().rev() {
        if !is_kept[position] {
            is_kept[position] = !comparison.is_same_on_host(pair)?
                && !comparison.is_only_touched(pair)?
                && !comparison.is_refreshed_index(pair)?;
        }
        is_kept[pair.parent] |= is_kept[position];
    }
    // No folder stays opaque. Each entry of the host that it hid gets a whiteout instead.
    let mut entries = Entries::new();
    for (pair, _) in pairs.iter().zip(&is_kept).filter(|(_, kept)| **kept) {
        if pairs[pair.parent].is_new_a_folder() {
            let mut stored = pair.new.unwrap_or(Stored::WHITEOUT);
            stored.hides_host = !stored.node.is_folder();
            entries.insert(pair.path.clone(), stored);
        }
    }
    comparison.stored.entries = entries;
    let mut is_kept = is_kept.into_iter();
    comparison.pairs.retain(|_| is_kept.next() == Some(true));
    Ok(())
}
