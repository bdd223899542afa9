//! Chooses the folders that a workspace keeps. This is the last step of planning.
//!
//! An overlay shows a single file system, so a mount below a kept folder becomes a kept folder of
//! its own. Only the host's root may overlay a folder that has a mount below it at all. For anyone
//! else, each subfolder gets an overlay instead, and the files beside them are copied.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use rustix::thread::{CapabilitySet, capabilities};

use crate::config::{Config, KeptRole, WorkingPaths};
use crate::layout::{Layout, Overlay, Purpose, View};
use crate::mount_table::MountTable;

/// Each kept folder takes an overlay, and about half a millisecond of every start.
const MAX_KEPT_FOLDERS: usize = 512;

/// `known` lists the folders that the workspace has kept for review so far.
pub(super) fn choose_folders(
    layout: &mut Layout,
    known: &[PathBuf],
    config: &Config,
) -> Result<(), StepError> {
    let paths = &config.paths;
    if config.image.is_none() {
        warn_if_cwd_is_writable(layout, paths);
    }
    join_nested_grants(layout);
    for folder in known {
        let is_real = || {
            folder
                .canonicalize()
                .is_ok_and(|real| real == *folder && real.is_dir())
        };
        if purpose_at(layout, folder) == Some(Purpose::Granted)
            && !is_mounted(layout, folder)
            && is_real()
        {
            layout.add(
                folder,
                View::Overlay(Overlay::new(folder, Purpose::Granted)),
            );
        }
    }
    // An image always has a user namespace.
    add_mounts_below(layout, config.image.is_none() && is_hosts_root())?;

    // Of the entries at one path only the last shows, and its layers can be mounted only once.
    let mut last_at = BTreeMap::new();
    for (position, entry) in layout.entries().iter().enumerate() {
        if !entry.view.is_cover() && !entry.view.is_link() {
            last_at.insert(entry.path.clone(), position);
        }
    }
    for (path, &position) in &last_at {
        if let Some(role) = role_of(path, &layout.entries()[position].view, paths) {
            layout.kept.insert(path.clone(), role);
        }
    }
    last_at.retain(|path, _| layout.kept.contains_key(path));
    layout.retain(|position, entry| {
        entry.view.is_cover()
            || last_at
                .get(&entry.path)
                .is_none_or(|&last| last == position)
    });
    Ok(())
}

fn warn_if_cwd_is_writable(layout: &mut Layout, paths: &WorkingPaths) {
    let cwd = &paths.cwd;
    if layout.view_of(cwd) == Some(&View::Writable) {
        layout.warn(format!(
            "the working directory {cwd:?} is granted as writable, so its changes reach the host \
             and not the workspace"
        ));
    }
}

fn role_of(path: &Path, view: &View, paths: &WorkingPaths) -> Option<KeptRole> {
    match view {
        View::Overlay(overlay) => match overlay.purpose {
            Purpose::Granted => Some(KeptRole::Granted),
            Purpose::Toolchain => Some(KeptRole::Toolchain),
            Purpose::Detaching => None,
        },
        View::PrivateTmpfs if paths.homes.first().is_some_and(|home| home == path) => {
            Some(KeptRole::Replaced)
        }
        // `/dev/shm` stays in memory, as programs expect.
        View::SharedTmpfs if !path.starts_with("/dev") => Some(KeptRole::Replaced),
        _ => None,
    }
}

/// Returns the purpose of the overlay in which the path shows, if it shows in one.
fn purpose_at(layout: &Layout, path: &Path) -> Option<Purpose> {
    match layout.view_of(path) {
        Some(View::Overlay(overlay)) => Some(overlay.purpose),
        _ => None,
    }
}

fn is_mounted(layout: &Layout, path: &Path) -> bool {
    let mut views = layout.views_at(path);
    views.any(|view| !matches!(view, View::Pinned | View::Link(_)))
}

/// An overlay inside another would only split the changes, and make renames between them fail.
fn join_nested_grants(layout: &mut Layout) {
    let mut nested = Vec::new();
    for entry in layout.entries() {
        let is_granted =
            |view: &View| matches!(view, View::Overlay(it) if it.purpose == Purpose::Granted);
        if layout.views_at(&entry.path).all(is_granted)
            && let Some(parent) = entry.path.parent()
            && purpose_at(layout, parent) == Some(Purpose::Granted)
        {
            nested.push(entry.path.clone());
        }
    }
    for path in nested {
        layout.remove(&path);
    }
}

fn add_mounts_below(layout: &mut Layout, is_hosts_root: bool) -> Result<(), StepError> {
    let mounts = MountTable::read().step("list the mounts")?;
    let mut overlay_count = 0;
    // The list grows as we go, and the new entries are looked at in their turn.
    let mut position = 0;
    while let Some(entry) = layout.entries().get(position) {
        position += 1;
        let View::Overlay(overlay) = &entry.view else {
            continue;
        };
        let mut overlay = overlay.clone();
        let top = overlay.source.clone();
        overlay_count += 1;
        if overlay_count > MAX_KEPT_FOLDERS {
            return Err(StepError::because(
                format!("keep {top:?} in the workspace"),
                format_args!(
                    "with the folders beside each mount, that makes over {MAX_KEPT_FOLDERS} \
                     overlays; work in a folder that has no mount below it"
                ),
            ));
        }
        let mount_points = mounts.below(&top);
        if mount_points.is_empty() || overlay.purpose == Purpose::Detaching {
            continue;
        }
        let mut parts: Vec<PathBuf> = mount_points.iter().map(|below| top.join(below)).collect();
        if !overlay.is_shallow_copy && !is_hosts_root {
            // A toolchain is shown read-only instead.
            if overlay.purpose != Purpose::Granted
                || layout.views_at(&top).next() != Some(&entry.view)
            {
                continue;
            }
            parts.retain(|part| part.parent() == Some(&top));
            parts.extend(subfolders(&top).step_with(|| format!("list {top:?}"))?);
            overlay.is_shallow_copy = true;
            layout.replace_view(position - 1, View::Overlay(overlay.clone()));
        }
        for part in parts {
            if purpose_at(layout, &part) == Some(overlay.purpose) && !is_mounted(layout, &part) {
                add_part(layout, part, overlay.purpose);
            }
        }
    }
    Ok(())
}

fn add_part(layout: &mut Layout, path: PathBuf, purpose: Purpose) {
    // A later mount may cover this one, so that it does not show on the host either.
    let Ok(metadata) = path.symlink_metadata() else {
        return;
    };
    let kind = metadata.file_type();
    if kind.is_dir() {
        layout.add(&path, View::Overlay(Overlay::new(&path, purpose)));
    } else if kind.is_socket() || kind.is_fifo() {
        // A read-only mount would not keep the command from the host's end of these.
        layout.add(path, View::Hidden);
    } else if !kind.is_symlink() {
        layout.add(path, View::ReadOnly);
    }
}

fn subfolders(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

/// The root of a container that has a user namespace is not the host's.
fn is_hosts_root() -> bool {
    let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    held.contains(CapabilitySet::SYS_ADMIN) && map.split_whitespace().eq(["0", "0", "4294967295"])
}
