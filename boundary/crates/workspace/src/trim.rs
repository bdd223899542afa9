//! Takes out of the layers what is no change, so that the host's own files show there.

use crate::error::Result;
use crate::layer::{
    Comparison, Draft, Entries, LayerWriter, Originals, Pair, Stored, StoredFolder,
};
use crate::store::{FolderKind, Workspace};

/// What a new layer leaves out of a reviewed folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trim {
    /// A whiteout for a path that the host never had would hide a file that it creates later.
    NeedlessWhiteouts,
    /// Those go, and the unchanged copies of files that the host has changed since.
    StaleCopies,
    /// Only what differs from both the host and the original stays.
    AllButChanges,
}

/// Replaces the layers by one trimmed base layer. No boundary may be using the workspace.
pub(crate) fn rewrite_layers(workspace: &mut Workspace, trim: Trim) -> Result<()> {
    let drafts = read_drafts(workspace, trim)?;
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

/// Reads every kept folder for a new layer.
pub(crate) fn read_drafts(workspace: &Workspace, trim: Trim) -> Result<Vec<Draft>> {
    let (upper, base) = (workspace.upper_layer()?, workspace.base_layer()?);
    let mut drafts = Vec::new();
    for (number, folder) in workspace.manifest.folders.iter().enumerate() {
        let mut originals = None;
        if folder.kind == FolderKind::Reviewed {
            if let Some(comparison) = Comparison::read(workspace, number)? {
                drafts.push(trimmed(comparison, trim)?);
                continue;
            }
            originals = Some(Originals::read(upper.iter().chain(&base), number)?);
        }
        drafts.push(Draft {
            number,
            stored: StoredFolder::read(upper.as_ref(), base.as_ref(), number, &workspace.progress)?,
            originals,
        });
    }
    Ok(drafts)
}

fn trimmed(mut comparison: Comparison, trim: Trim) -> Result<Draft> {
    let is_kept = choose_kept(&comparison, trim)?;
    let (mut entries, mut originals) = (Entries::new(), Originals::default());
    for (pair, _) in comparison
        .pairs
        .iter()
        .zip(is_kept)
        .filter(|(_, kept)| *kept)
    {
        let mut original = pair.original.clone();
        let mut stored = pair.new.unwrap_or(Stored::WHITEOUT);
        // Here no folder stays opaque. Each entry of the host that it hid gets a whiteout instead.
        if trim != Trim::NeedlessWhiteouts && stored.node.is_folder() {
            (stored.hides_host, original.children_are_recorded) = (false, false);
        }
        if comparison.pairs[pair.parent].is_folder_in_workspace() {
            entries.insert(pair.path.clone(), stored);
        }
        originals.insert(pair.path.clone(), original);
    }
    comparison.stored.entries = entries;
    Ok(Draft {
        number: comparison.number,
        stored: comparison.stored,
        originals: Some(originals),
    })
}

/// Returns for each pair whether it stays. A folder stays if anything in it does.
fn choose_kept(comparison: &Comparison, trim: Trim) -> Result<Vec<bool>> {
    let pairs = &comparison.pairs;
    let mut is_kept = vec![false; pairs.len()];
    for (position, pair) in pairs.iter().enumerate().rev() {
        is_kept[position] = is_kept[position] || !is_dropped(comparison, pair, trim)?;
        is_kept[pair.parent] |= is_kept[position];
    }
    Ok(is_kept)
}

fn is_dropped(comparison: &Comparison, pair: &Pair, trim: Trim) -> Result<bool> {
    if comparison.is_in_needless_whiteout(pair) {
        return Ok(true);
    }
    Ok(match trim {
        Trim::NeedlessWhiteouts => false,
        Trim::StaleCopies => comparison.is_stale_copy(pair)?,
        Trim::AllButChanges => {
            comparison.is_same_on_host(pair)? || comparison.is_unchanged_copy(pair)?
        }
    })
}
