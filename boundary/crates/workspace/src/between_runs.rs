//! Brings the layers up to date while no boundary uses them: after a run, and before the next.

use std::collections::BTreeSet;
use std::path::PathBuf;

use boundary_sys::file_clock::Timestamp;
use rustix::fs::{AtFlags, unlinkat};

use crate::error::Result;
use crate::files::Tree;
use crate::layer::{Comparison, MAX_PATH_BYTES, Originals, Pair, has_stale_copy};
use crate::progress::Progress;
use crate::store::{RunMarker, Workspace};
use crate::trim::{Trim, rewrite_layers};

/// Records what the host has at the paths that the last run changed, unless that has been done.
pub(crate) fn finish_last_run(workspace: &mut Workspace) -> Result<()> {
    let Some(RunMarker { started, .. }) = RunMarker::read(&workspace.folder)? else {
        return Ok(());
    };
    let upper = workspace.make_upper_layer()?;
    let (mut is_complete, mut has_live_apply) = (true, false);
    for (number, _) in workspace.manifest.reviewed_folders() {
        if !Originals::were_written_since(&upper, number, started)?
            && !has_new_paths(&upper, number, started, &workspace.progress)?
        {
            continue;
        }
        let Some(mut comparison) = Comparison::read(workspace, number)? else {
            is_complete = false;
            continue;
        };
        comparison.note_unchanged_copies(started)?;
        // Even `git status` copies the index, whose own time matters to nothing.
        drop_copies(&comparison, workspace, Comparison::is_refreshed_index)?;
        has_live_apply |= comparison
            .pairs
            .iter()
            .any(|pair| pair.original.was_applied_live);
    }
    if has_live_apply {
        return rewrite_layers(workspace, Trim::AllButChanges);
    }
    if is_complete {
        RunMarker::remove(&workspace.folder)?;
    }
    Ok(())
}

/// Removes the unchanged copies of files that the host has changed since. With one of those, a
/// commit in the workspace would undo the host's work.
pub(crate) fn drop_stale_copies(workspace: &mut Workspace) -> Result<()> {
    let (upper, base) = (workspace.upper_layer()?, workspace.base_layer()?);
    let mut needs_rewriting = false;
    for (number, folder) in workspace.manifest.reviewed_folders() {
        if let Some(layer) = Originals::layer_with(upper.iter().chain(&base), number)?
            && has_stale_copy(layer, number, &folder.path)?
            && let Some(comparison) = Comparison::read(workspace, number)?
        {
            needs_rewriting |= !drop_copies(&comparison, workspace, Comparison::is_stale_copy)?;
        }
    }
    if needs_rewriting {
        return rewrite_layers(workspace, Trim::StaleCopies);
    }
    Ok(())
}

/// Removes the chosen files from the upper layer, and saves the records of the rest. It returns
/// false if the host's file would not show in place of one, which then stays.
fn drop_copies(
    comparison: &Comparison,
    workspace: &Workspace,
    is_chosen: fn(&Comparison, &Pair) -> Result<bool>,
) -> Result<bool> {
    let (mut dropped, mut has_dropped_all) = (BTreeSet::new(), true);
    for pair in &comparison.pairs {
        let Some(stored) = &pair.new else {
            continue;
        };
        if !is_chosen(comparison, pair)? {
            continue;
        }
        if comparison.pairs[pair.parent].hides_host() || comparison.stored.is_in_base(&pair.path)? {
            has_dropped_all = false;
            continue;
        }
        let upper = comparison.stored.tree_of(stored);
        upper.try_at("remove", &pair.path, |folder, name| {
            unlinkat(folder, name, AtFlags::empty())
        })?;
        dropped.insert(pair.path.as_path());
    }
    comparison.save_originals_except(workspace, &dropped)?;
    Ok(has_dropped_all)
}

/// A path can only have come or gone if a folder has changed, so no file need be looked at.
fn has_new_paths(
    upper: &Tree,
    number: usize,
    since: Timestamp,
    progress: &Progress,
) -> Result<bool> {
    let top = PathBuf::from(number.to_string());
    let mut pending = vec![top.clone()];
    while let Some(folder) = pending.pop() {
        progress.advance("reading")?;
        let Some(node) = upper.node(&folder)? else {
            continue;
        };
        if node.changed >= since || folder.as_os_str().len() > MAX_PATH_BYTES {
            // Preparing an empty layer for a run changes its top too.
            return Ok(!upper.list(&top)?.is_empty() || Originals::are_in(upper, number)?);
        }
        if node.may_have_subfolders {
            for name in upper.list_subfolders(&folder)? {
                pending.push(folder.join(name));
            }
        }
    }
    Ok(false)
}
