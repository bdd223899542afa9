//! Opens an image for a boundary, and keeps track of the workspaces that need it.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};

use super::files::{create_folder, list, lock, read_json};
use super::folder::{IMAGES, LAYERS, Store};
use super::names::ArchiveStamp;
use crate::config::ImageConfig;
use crate::digest::Digest;
use crate::error::Result;
use crate::ids::IdRange;
use crate::name::ImageName;

pub(super) const RECORD_FILE: &str = "image.json";
/// This folder of an image has a link to each workspace that was ever made from it.
const WORKSPACES: &str = "workspaces";
/// This folder of a layer has its files.
pub(super) const FILES: &str = "files";

/// Tells whether the workspace in a folder still needs the image that has a key.
pub type UsesImage<'a> = &'a dyn Fn(&Path, &str) -> bool;

#[derive(Serialize, Deserialize)]
pub(super) struct ImageRecord {
    pub(super) id: Digest,
    pub(super) config: ImageConfig,
    /// The keys of the layers. The lowest comes first.
    pub(super) layers: Vec<Digest>,
    pub(super) ids: Option<IdRange>,
    /// The seconds since 1970.
    pub(super) imported: i64,
}

/// An open image. It cannot be removed while any process has this value's descriptor.
pub struct Image {
    /// The digest of the configuration, or of a root's tar file.
    pub id: String,
    /// This names the image in the store. It also depends on `ids`.
    pub key: String,
    pub config: ImageConfig,
    /// The real paths of the layers. The uppermost comes first.
    pub layers: Vec<PathBuf>,
    /// The ids that own the files. With `None`, the caller owns them all.
    pub ids: Option<IdRange>,
    folder: PathBuf,
    _lock: File,
}

impl Store {
    /// Returns `None` if no image has the name.
    pub fn open_by_name(&self, name: &ImageName) -> Result<Option<Image>> {
        let mut tried = None;
        // An import may give the name to another image, and free the one that we have just found.
        while let Some(record) = self.read_name(name)?.filter(|it| Some(it.image) != tried) {
            if let Some(image) = self.open_image(record.image)? {
                return Ok(Some(image));
            }
            tried = Some(record.image);
        }
        Ok(None)
    }

    /// Returns `None` unless the archive at this real path was imported as it is now.
    pub fn open_by_archive(&self, path: &Path) -> Result<Option<Image>> {
        match self.read_name(&ImageName::of_archive(path))? {
            Some(record) if record.archive == ArchiveStamp::of(path) => {
                self.open_image(record.image)
            }
            _ => Ok(None),
        }
    }

    pub fn open_by_key(&self, key: &str) -> Result<Option<Image>> {
        match Digest::from_hex(key) {
            Some(key) => self.open_image(key),
            None => Ok(None),
        }
    }

    fn open_image(&self, key: Digest) -> Result<Option<Image>> {
        let folder = self.path_of(IMAGES, key);
        // A removal deletes the record under this lock, so a record that is there now will stay.
        let Some(lock) = lock(&folder, FlockOperation::LockShared)? else {
            return Ok(None);
        };
        let Some(record) = self.read_record(key)? else {
            return Ok(None);
        };
        Ok(Some(Image {
            id: record.id.to_string(),
            key: key.hex(),
            layers: self.layer_folders(&record.layers),
            config: record.config,
            ids: record.ids,
            folder,
            _lock: lock,
        }))
    }

    pub(super) fn read_record(&self, key: Digest) -> Result<Option<ImageRecord>> {
        read_json(&self.path_of(IMAGES, key).join(RECORD_FILE))
    }

    /// Returns the folders of these layers in the opposite order, as an overlay takes them.
    fn layer_folders(&self, keys: &[Digest]) -> Vec<PathBuf> {
        let folder_of = |&key| self.path_of(LAYERS, key).join(FILES);
        keys.iter().rev().map(folder_of).collect()
    }

    /// Returns the folders of the workspaces that need an image.
    pub(super) fn workspaces_of(&self, key: Digest, uses_image: UsesImage) -> Result<Vec<PathBuf>> {
        let mut workspaces = Vec::new();
        for link in list(&self.path_of(IMAGES, key).join(WORKSPACES))? {
            let workspace = link.read_link().step_with(|| format!("read {link:?}"))?;
            if uses_image(&workspace, &key.hex()) {
                workspaces.push(workspace);
            }
        }
        workspaces.sort();
        Ok(workspaces)
    }
}

impl Image {
    /// Makes every removal ask whether the workspace at this absolute path needs the image.
    pub fn note_workspace(&self, workspace: &Path) -> Result<()> {
        let folder = self.folder.join(WORKSPACES);
        let link = folder.join(Digest::of(workspace.as_os_str().as_bytes()).hex());
        create_folder(&folder)?;
        match std::os::unix::fs::symlink(workspace, &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => Ok(result.step_with(|| format!("create {link:?}"))?),
        }
    }
}
