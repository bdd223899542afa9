//! Describes the stored images for `boundary image list`.

use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};

use super::files::{lock, read_json};
use super::folder::{IMAGES, LAYERS, Store};
use super::image::{ImageRecord, UsesImage};
use super::names::NameRecord;
use crate::digest::Digest;
use crate::error::Result;

/// This file of a layer has the number of bytes in its files.
pub(super) const SIZE_FILE: &str = "size";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ListedImage {
    /// An image that has lost its name to a newer one stays for as long as it is in use.
    pub names: Vec<String>,
    /// The digest of its configuration, or of a root's tar file.
    pub id: String,
    /// The bytes in its files. A layer that images share counts in each.
    pub size_bytes: u64,
    pub layer_count: usize,
    /// The seconds since 1970.
    pub imported: i64,
    /// This is false if the image was imported without a range of ids.
    pub keeps_owners: bool,
    /// This is true while a boundary runs in it.
    pub in_use: bool,
    /// The folders of the workspaces that need it.
    pub workspaces: Vec<String>,
}

impl Store {
    pub fn list(&self, uses_image: UsesImage) -> Result<Vec<ListedImage>> {
        let _lock = self.lock()?;
        let names = self.read_names()?;
        let mut listed = Vec::new();
        for key in self.keys_in(IMAGES)? {
            let Some(record) = self.read_record(key)? else {
                continue;
            };
            let mut image = self.describe(key, &record, &names)?;
            for workspace in self.workspaces_of(key, uses_image)? {
                image.workspaces.push(workspace.to_string_lossy().into());
            }
            if !image.names.is_empty() || image.in_use || !image.workspaces.is_empty() {
                listed.push(image);
            }
        }
        listed.sort_by(|a, b| a.names.cmp(&b.names));
        Ok(listed)
    }

    /// Describes all but the image's workspaces. The caller must hold the store's lock.
    pub(super) fn describe(
        &self,
        key: Digest,
        record: &ImageRecord,
        names: &[NameRecord],
    ) -> Result<ListedImage> {
        let mut size_bytes = 0;
        for &layer in &record.layers {
            size_bytes += read_json(&self.path_of(LAYERS, layer).join(SIZE_FILE))?.unwrap_or(0);
        }
        let own_names = names.iter().filter(|name| name.image == key);
        let exclusive = FlockOperation::NonBlockingLockExclusive;
        Ok(ListedImage {
            names: own_names.map(|name| name.name.clone()).collect(),
            id: record.id.to_string(),
            size_bytes,
            layer_count: record.layers.len(),
            imported: record.imported,
            keeps_owners: record.ids.is_some(),
            in_use: lock(&self.path_of(IMAGES, key), exclusive)?.is_none(),
            workspaces: Vec::new(),
        })
    }
}
