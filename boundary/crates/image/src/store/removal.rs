//! Removes images, and frees all that nothing needs any more.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::{Duration, Instant};

use boundary_sys::error::Step;
use rustix::fs::FlockOperation::NonBlockingLockExclusive;

use super::files::{lock, remove, sync_folder};
use super::folder::{IMAGES, LAYERS, Store};
use super::image::{RECORD_FILE, UsesImage};
use crate::digest::Digest;
use crate::error::{Result, refuse};
use crate::name::ImageName;

/// A boundary whose end has been reported may hold its image for this much longer.
const RELEASE_WAIT: Duration = Duration::from_millis(500);
const LOCK_RETRY: Duration = Duration::from_millis(2);

impl Store {
    /// Takes a name from its image. An image's last name stays while something uses the image.
    /// [`Self::free_unused`] then frees the files.
    pub fn remove_name(&self, name: &ImageName, uses_image: UsesImage) -> Result<()> {
        let _lock = self.lock()?;
        let Some(record) = self.read_name(name)? else {
            refuse!("there is no image {name}; `boundary image list` shows those that there are");
        };
        let key = record.image;
        if self
            .read_names()?
            .iter()
            .filter(|it| it.image == key)
            .count()
            > 1
        {
            return remove(&self.name_file(name.as_str()));
        }
        let _claim = self.claim(key, name)?;
        if let Some(workspace) = self.workspaces_of(key, uses_image)?.first() {
            refuse!("the workspace {workspace:?} needs the image {name}; remove that first");
        }
        remove(&self.name_file(name.as_str()))?;
        self.remove_image(key)
    }

    /// Keeps boundaries from opening an image. It fails if one runs in it.
    fn claim(&self, key: Digest, name: &ImageName) -> Result<Option<File>> {
        let (folder, deadline) = (self.path_of(IMAGES, key), Instant::now() + RELEASE_WAIT);
        loop {
            let claim = lock(&folder, NonBlockingLockExclusive)?;
            if claim.is_some() || !folder.exists() {
                return Ok(claim);
            }
            if Instant::now() > deadline {
                refuse!("the image {name} is in use by a boundary; stop that first");
            }
            std::thread::sleep(LOCK_RETRY);
        }
    }

    fn remove_image(&self, key: Digest) -> Result<()> {
        let folder = self.path_of(IMAGES, key);
        remove(&folder.join(RECORD_FILE))?;
        remove(&folder)?;
        // After a power cut, no record may name a layer that is gone.
        sync_folder(&self.path.join(IMAGES))
    }

    /// Frees the images that have no name and no user, and the layers that no image has.
    pub fn free_unused(&self, uses_image: UsesImage) -> Result<()> {
        let store_lock = self.lock()?;
        let named: BTreeSet<_> = self.read_names()?.iter().map(|name| name.image).collect();
        let mut needed_layers = BTreeSet::new();
        for key in self.keys_in(IMAGES)? {
            if !named.contains(&key)
                && let Some(_claim) = lock(&self.path_of(IMAGES, key), NonBlockingLockExclusive)?
                && self.workspaces_of(key, uses_image)?.is_empty()
            {
                self.remove_image(key)?;
            } else if let Some(record) = self.read_record(key)? {
                needed_layers.extend(record.layers);
            }
        }
        // An import that is under way may need any layer, and it calls this itself when it ends.
        if let Some(_no_import) = lock(&self.path.join(LAYERS), NonBlockingLockExclusive)? {
            self.set_layers_aside(&needed_layers)?;
        }
        drop(store_lock);
        self.remove_unused_scratch()
    }

    /// A layer leaves its place in one step, so that no import finds half of it there.
    /// Nothing is created for that, because the disk may be full.
    fn set_layers_aside(&self, needed: &BTreeSet<Digest>) -> Result<()> {
        let mut unused = self.keys_in(LAYERS)?;
        unused.retain(|key| !needed.contains(key));
        if unused.is_empty() {
            return Ok(());
        }
        for key in unused {
            let moved = std::fs::rename(self.path_of(LAYERS, key), self.new_scratch_path()?);
            moved.step("remove a layer")?;
        }
        sync_folder(&self.path.join(LAYERS))
    }
}
