//! An image that is being added to the store, layer by layer.
//!
//! Each part is on the disk before the next one refers to it: the layers' files, their places in the
//! store, the image's record and its name. So a power cut leaves no half image.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::file_clock;
use rustix::fs::{FlockOperation, Mode, chmod, rename};
use rustix::io::Errno;

use super::files::{create_folder, lock, remove, sync_folder, write_json};
use super::folder::{IMAGES, LAYERS, Store};
use super::image::{FILES, ImageRecord, RECORD_FILE};
use super::listing::{ListedImage, SIZE_FILE};
use super::names::{ArchiveStamp, NameRecord};
use super::scratch::Scratch;
use crate::config::ImageConfig;
use crate::digest::Digest;
use crate::error::Result;
use crate::ids::IdRange;
use crate::name::ImageName;

pub(crate) struct Draft<'a> {
    store: &'a Store,
    scratch: Scratch,
    ids: Option<IdRange>,
    /// The keys of the layers so far. The lowest comes first.
    layers: Vec<Digest>,
    /// The folders of those layers that the store lacks, which stay in `scratch` until the end.
    new_layers: BTreeMap<Digest, PathBuf>,
    /// The bytes in the layers that this draft has added.
    added_bytes: u64,
    _hold_on_layers: Option<File>,
}

impl Store {
    pub(crate) fn begin_draft(&self, ids: Option<IdRange>) -> Result<Draft<'_>> {
        Ok(Draft {
            store: self,
            _hold_on_layers: lock(&self.path.join(LAYERS), FlockOperation::LockShared)?,
            scratch: self.create_scratch()?,
            ids,
            layers: Vec::new(),
            new_layers: BTreeMap::new(),
            added_bytes: 0,
        })
    }
}

impl Draft<'_> {
    /// Returns a file that can be written and read, and that vanishes when it is closed.
    pub(crate) fn temporary_file(&self) -> Result<File> {
        let path = self.scratch.path().join("archive");
        let file = File::create_new(&path).step_with(|| format!("create {path:?}"))?;
        remove(&path)?;
        Ok(file)
    }

    /// Returns the folders of the layers so far. The uppermost comes first.
    pub(crate) fn layer_folders(&self) -> Vec<PathBuf> {
        let folder_of = |key: &Digest| match self.new_layers.get(key) {
            Some(layer) => layer.join(FILES),
            None => self.store.path_of(LAYERS, *key).join(FILES),
        };
        self.layers.iter().rev().map(folder_of).collect()
    }

    /// Creates the folder into which the next layer is unpacked.
    pub(crate) fn new_layer_folder(&self) -> Result<PathBuf> {
        let layer = self.scratch.path().join(self.layers.len().to_string());
        let folder = layer.join(FILES);
        create_folder(&folder)?;
        chmod(&folder, Mode::from_raw_mode(0o755)).step("create a layer")?;
        Ok(folder)
    }

    /// Makes the layer with this content the next one, and returns true, if the store has it.
    pub(crate) fn use_stored_layer(&mut self, content: Digest) -> bool {
        let key = self.key_of_next_layer(content);
        let is_stored = self.store.path_of(LAYERS, key).is_dir();
        if is_stored {
            self.layers.push(key);
        }
        is_stored
    }

    /// Makes a folder from [`Self::new_layer_folder`] the next layer.
    /// `total_bytes` counts the files of all the layers that were added, with this one.
    pub(crate) fn add_layer(
        &mut self,
        folder: &Path,
        content: Digest,
        total_bytes: u64,
    ) -> Result<()> {
        let layer = folder.parent().unwrap_or(folder);
        let size = format!("{}\n", total_bytes - self.added_bytes);
        std::fs::write(layer.join(SIZE_FILE), size).step("note the size of a layer")?;
        self.added_bytes = total_bytes;
        let key = self.key_of_next_layer(content);
        self.new_layers.insert(key, layer.into());
        self.layers.push(key);
        Ok(())
    }

    fn move_layers_into_store(&self) -> Result<()> {
        if !self.new_layers.is_empty() {
            self.scratch.sync()?;
        }
        for (key, layer) in &self.new_layers {
            match rename(layer, self.store.path_of(LAYERS, *key)) {
                // Another import has been faster, and its layer is the same.
                Err(Errno::EXIST | Errno::NOTEMPTY) => {}
                result => result.step("move a layer into the store")?,
            }
        }
        sync_folder(&self.store.path.join(LAYERS))
    }

    /// A layer's files depend on the links and folders below it, and on the ids that own them.
    fn key_of_next_layer(&self, content: Digest) -> Digest {
        match self.layers.last() {
            Some(below) => Digest::of(format!("{below} {content}")),
            None => self.key_with_ids(content),
        }
    }

    fn key_with_ids(&self, digest: Digest) -> Digest {
        match self.ids {
            Some(ids) => Digest::of(format!("{digest} {}:{}", ids.first_uid, ids.first_gid)),
            None => digest,
        }
    }

    /// Records the image, and gives it the name.
    pub(crate) fn finish(
        self,
        id: Digest,
        config: ImageConfig,
        name: &ImageName,
        archive: Option<ArchiveStamp>,
    ) -> Result<ListedImage> {
        self.move_layers_into_store()?;
        let (store, key) = (self.store, self.key_with_ids(id));
        let record = ImageRecord {
            id,
            config,
            layers: self.layers,
            ids: self.ids,
            imported: file_clock::coarse_now().0,
        };
        let name_record = NameRecord {
            name: name.as_str().into(),
            image: key,
            archive,
        };
        let _lock = store.lock()?;
        let folder = store.path_of(IMAGES, key);
        create_folder(&folder)?;
        write_json(&folder.join(RECORD_FILE), &record)?;
        sync_folder(&store.path.join(IMAGES))?;
        write_json(&store.name_file(name.as_str()), &name_record)?;
        store.describe(key, &record, &store.read_names()?)
    }
}
