//! The store of the layers that never change. A layer is freed once no manifest names it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::Path;

use boundary_sys::error::Step;
use rustix::fs::{FlockOperation, flock};
use rustix::io::retry_on_intr;

use super::manifest::{LayerId, Manifest};
use crate::error::{Result, refuse};
use crate::files::{Tree, remove_all};
use crate::progress::Progress;

/// The store has this name both beside the named workspaces and inside any other.
const FOLDER_NAME: &str = ".layers";

pub(crate) struct LayerStore {
    pub(crate) tree: Tree,
    /// This holds the store. It is the folder of all named workspaces, or one workspace's own.
    parent: Tree,
    is_shared: bool,
}

impl LayerStore {
    /// Returns the folder that holds the store of the workspace in `folder`.
    pub(crate) fn parent_for(folder: &Path, is_shared: bool) -> &Path {
        match folder.parent() {
            Some(parent) if is_shared => parent,
            _ => folder,
        }
    }

    /// Opens the store of the workspace in `folder`, and creates it if need be.
    pub(crate) fn open(folder: &Path, is_shared: bool) -> Result<Self> {
        let parent_path = Self::parent_for(folder, is_shared);
        let Some(parent) = Tree::open(parent_path)? else {
            refuse!("{parent_path:?} has been removed");
        };
        Ok(Self {
            tree: parent.make_subtree(FOLDER_NAME)?,
            parent,
            is_shared,
        })
    }

    /// Keeps layers from being freed until the result is dropped. This must cover the time from a
    /// layer's creation until a manifest names it.
    pub(crate) fn hold(&self) -> Result<OwnedFd> {
        self.lock("".as_ref(), FlockOperation::LockShared)
    }

    fn lock(&self, path: &Path, operation: FlockOperation) -> Result<OwnedFd> {
        let step = || self.tree.step("lock", path);
        let folder = self.tree.open_for_reading(path).step_with(step)?;
        retry_on_intr(|| flock(&folder, operation)).step_with(step)?;
        Ok(folder)
    }

    /// Frees the layers that no workspace needs.
    pub(crate) fn free_unused(&self, progress: &Progress) -> Result<()> {
        let lock = self.lock("".as_ref(), FlockOperation::LockExclusive)?;
        let names = self.tree.list("")?;
        // A manifest that cannot be read may name any layer.
        let Ok(needed) = self.needed_layers() else {
            return Ok(());
        };
        drop(lock);
        for layer in names.iter().filter_map(|name| LayerId::from_name(name)) {
            // Another process may be removing the same layer.
            let exclusive = FlockOperation::NonBlockingLockExclusive;
            if !needed.contains(&layer)
                && let Ok(_lock) = self.lock(layer.name().as_ref(), exclusive)
                && self.tree.has(layer.name())?
            {
                remove_all(&self.tree, layer.name(), progress)?;
            }
        }
        Ok(())
    }

    fn needed_layers(&self) -> Result<BTreeSet<LayerId>> {
        let mut workspaces = vec!["".into()];
        if self.is_shared {
            workspaces = self.parent.list("")?;
        }
        let mut needed = BTreeSet::new();
        for name in workspaces {
            if let Some(folder) = self.parent.subtree(name)?
                && let Some(manifest) = Manifest::read(&folder)?
            {
                needed.extend(manifest.stored_layers().cloned());
            }
        }
        Ok(needed)
    }

    /// Removes the store that lies inside a workspace, if it has one.
    pub(crate) fn remove_own(folder: &Tree, progress: &Progress) -> Result<()> {
        remove_all(folder, FOLDER_NAME, progress)
    }

    pub(crate) fn is_beside(folder: &Path) -> bool {
        folder.with_file_name(FOLDER_NAME).is_dir()
    }

    /// Opens a layer of the workspace in `folder`, without creating anything.
    pub(crate) fn layer(folder: &Path, is_shared: bool, id: &LayerId) -> Result<Tree> {
        let store = Self::parent_for(folder, is_shared).join(FOLDER_NAME);
        let path = store.join(id.name());
        match Tree::open(&path)? {
            Some(layer) => Ok(layer),
            None => refuse!(
                "the workspace's layer {path:?} is missing; if the workspace was moved, move it \
                 back and use `boundary workspace fork`"
            ),
        }
    }
}
