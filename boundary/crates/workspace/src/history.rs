//! Snapshots, and what can be done with them: going back to one, forking it, and removing it.

use std::os::fd::OwnedFd;
use std::time::Duration;

use boundary_sys::file_clock;

use crate::between_runs::finish_last_run;
use crate::error::{Error, Result, refuse};
use crate::layer::{Draft, LayerWriter, Originals, StoredFolder};
use crate::progress::Progress;
use crate::store::{LayerId, LayerStore, Location, Snapshot, Workspace, check_label};
use crate::trim::{Trim, read_drafts};

/// A live workspace that changes while it is copied is copied again, this many times at most.
const MAX_ATTEMPTS: usize = 10;

/// Saves the present files under a label. The commands of a live boundary should be paused.
pub fn snapshot(workspace: &mut Workspace, label: &str) -> Result<()> {
    check_label(label)?;
    if workspace.find_snapshot(label).is_ok() {
        refuse!(
            "the workspace {} already has a snapshot {label:?}; choose another label, or remove it",
            workspace.location
        );
    }
    let saved = add_snapshot(workspace, label);
    // After a failure, this frees the layer that was begun.
    let freed = workspace.free_unused_layers();
    saved.and(freed)
}

fn add_snapshot(workspace: &mut Workspace, label: &str) -> Result<()> {
    let (layer, _hold) = save_present_state(workspace)?;
    workspace.manifest.snapshots.push(Snapshot {
        label: label.into(),
        layer,
        created: file_clock::coarse_now().0,
    });
    workspace.save()
}

/// Throws away all changes since a snapshot. The other snapshots stay.
pub fn restore(workspace: &mut Workspace, label: &str) -> Result<()> {
    let layer = workspace.find_snapshot(label)?.layer.clone();
    let _claim = workspace.claim()?;
    workspace.start_from(layer)?;
    workspace.free_unused_layers()
}

/// Makes a new workspace from a snapshot, or from the present files.
pub fn fork(source: &mut Workspace, label: Option<&str>, target: &Location) -> Result<()> {
    let progress = source.progress.clone();
    // This comes first, because waiting for the lock of the source itself would never end.
    if Workspace::peek(target, progress.clone())?.is_some() {
        return Err(exists_already(target));
    }
    let (mut fork, is_new) = Workspace::open_or_prepare(target, progress)?;
    if !is_new {
        return Err(exists_already(target));
    }
    let result = match label {
        Some(label) => source
            .find_snapshot(label)
            .and_then(|snapshot| start_fork(source, snapshot.layer.clone(), &mut fork)),
        None => save_present_state(source)
            .and_then(|(layer, _hold)| start_fork(source, layer, &mut fork)),
    };
    if result.is_err() {
        fork.discard();
    }
    if label.is_none() {
        source.free_unused_layers()?;
    }
    result
}

fn exists_already(location: &Location) -> Error {
    Error::Refused(format!(
        "the workspace {location} exists; choose another name, or remove it"
    ))
}

fn start_fork(source: &Workspace, layer: Option<LayerId>, fork: &mut Workspace) -> Result<()> {
    fork.manifest.copy_folders_from(&source.manifest);
    let Some(layer) = layer else {
        return fork.save();
    };
    let store = fork.store()?;
    let _hold = store.hold()?;
    let original = source.stored_layer(&layer)?;
    if original.path.parent() == Some(&store.tree.path) {
        fork.manifest.base = Some(layer);
        return fork.save();
    }
    let mut drafts = Vec::new();
    for number in 0..source.manifest.folders.len() {
        let mut originals = None;
        if Originals::are_in(&original, number)? {
            originals = Some(Originals::read([&original].into_iter(), number)?);
        }
        drafts.push(Draft {
            number,
            stored: StoredFolder::read(None, Some(&original), number, &source.progress)?,
            originals,
        });
    }
    fork.manifest.base = Some(LayerWriter::new(&store, &source.progress)?.write(&drafts)?);
    fork.save()
}

pub fn remove_snapshot(workspace: &mut Workspace, label: &str) -> Result<()> {
    workspace.find_snapshot(label)?;
    let snapshots = &mut workspace.manifest.snapshots;
    snapshots.retain(|snapshot| snapshot.label != label);
    workspace.save()?;
    workspace.free_unused_layers()
}

/// Removes a workspace with its snapshots. The layers that its forks need stay.
pub fn remove(location: &Location, progress: &Progress) -> Result<()> {
    Workspace::remove_at(location, progress)
}

/// Returns a layer with the present files, and a hold that keeps it until a manifest names it. An
/// idle workspace goes on from that layer.
fn save_present_state(workspace: &mut Workspace) -> Result<(Option<LayerId>, OwnedFd)> {
    let is_live = workspace.is_in_use()?;
    if !is_live {
        finish_last_run(workspace)?;
    }
    let store = workspace.store()?;
    let hold = store.hold()?;
    if is_live {
        return Ok((Some(copy_live_state(workspace, &store)?), hold));
    }
    if has_upper_changes(workspace)? {
        let drafts = read_drafts(workspace, Trim::NeedlessWhiteouts)?;
        let layer = LayerWriter::new(&store, &workspace.progress)?.write(&drafts)?;
        // The new layer shares the upper layer's files, so nothing may write to that one again.
        workspace.start_from(Some(layer))?;
    }
    Ok((workspace.manifest.base.clone(), hold))
}

fn has_upper_changes(workspace: &Workspace) -> Result<bool> {
    let Some(upper) = workspace.upper_layer()? else {
        return Ok(false);
    };
    for number in 0..workspace.manifest.folders.len() {
        if !upper.list(number.to_string())?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Copies the state of one instant. A pause cannot hold a command that starts after it, so each
/// copy is checked.
fn copy_live_state(workspace: &Workspace, store: &LayerStore) -> Result<LayerId> {
    let mut snapshots = workspace.manifest.snapshots.iter().rev();
    let mut earlier = snapshots.find_map(|snapshot| snapshot.layer.clone());
    for _ in 0..MAX_ATTEMPTS {
        await_next_tick();
        let drafts = read_drafts(workspace, Trim::NeedlessWhiteouts)?;
        let mut writer = LayerWriter::new(store, &workspace.progress)?;
        writer.treat_upper_as_live(earlier.and_then(|id| workspace.stored_layer(&id).ok()));
        let layer = writer.write(&drafts)?;
        workspace.await_end_of_rename()?;
        let mut is_consistent = true;
        for draft in &drafts {
            is_consistent &= draft.stored.is_upper_as_read(&workspace.progress)?;
        }
        if is_consistent {
            return Ok(layer);
        }
        earlier = Some(layer);
    }
    refuse!(
        "the files of the workspace {} kept changing, though its commands were to be paused; try \
         again when they are idle",
        workspace.location
    )
}

/// Makes sure that a change from now on gives a file a new time, on any kernel.
fn await_next_tick() {
    let tick = file_clock::coarse_now();
    while file_clock::coarse_now() == tick {
        std::thread::sleep(Duration::from_micros(500));
    }
}
