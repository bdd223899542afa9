//! An image that is being added to the store, layer by layer.

use std::fs::File;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::file_clock;
use rustix::fs::{CWD, FlockOperation, Mode, RenameFlags, chmod, renameat_with};
use rustix::io::Errno;

use super::folder::{IMAGES, LAYERS, Store, create_folder, lock, remove, write_json};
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
        self.store.layer_folders(&self.layers)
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

    /// Moves a folder from [`Self::new_layer_folder`] into the store, as the next layer.
    /// `total_bytes` counts the files of all the layers that were added, with this one.
    pub(crate) fn add_layer(
        &mut self,
        folder: &Path,
        content: Digest,
        total_bytes: u64,
    ) -> Result<()> {
        let layer = folder.parent().unwrap_or(folder);
        write_json(&layer.join(SIZE_FILE), &(total_bytes - self.added_bytes))?;
        self.added_bytes = total_bytes;
        let key = self.key_of_next_layer(content);
        let place = self.store.path_of(LAYERS, key);
        match renameat_with(CWD, layer, CWD, place, RenameFlags::empty()) {
            // Another import has been faster, and its layer is the same.
            Err(Errno::EXIST | Errno::NOTEMPTY) => {}
            result => result.step("move a layer into the store")?,
        }
        self.layers.push(key);
        Ok(())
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
        write_json(&store.name_file(name.as_str()), &name_record)?;
        store.describe(key, &record, &store.read_names()?)
    }
}
