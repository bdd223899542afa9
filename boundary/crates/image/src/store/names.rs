//! The files that give images their names. Each is named after the digest of the name that it holds.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::read_json;
use super::folder::{NAMES, Store};
use crate::digest::Digest;
use crate::error::Result;
use crate::name::ImageName;

#[derive(Serialize, Deserialize)]
pub(super) struct NameRecord {
    pub(super) name: String,
    /// The key of the image's folder.
    pub(super) image: Digest,
    pub(super) archive: Option<ArchiveStamp>,
}

/// This changes whenever an archive or a layout does, so one that is run by its path is read once.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct ArchiveStamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl ArchiveStamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let candidates = [
            path.join("index.json"),
            path.join("manifest.json"),
            path.into(),
        ];
        let metadata = candidates.iter().find_map(|file| file.metadata().ok())?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

impl Store {
    pub(super) fn name_file(&self, name: &str) -> PathBuf {
        self.path_of(NAMES, Digest::of(name))
    }

    pub fn has_name(&self, name: &ImageName) -> bool {
        self.name_file(name.as_str()).exists()
    }

    pub(super) fn read_name(&self, name: &ImageName) -> Result<Option<NameRecord>> {
        read_json(&self.name_file(name.as_str()))
    }

    pub(super) fn read_names(&self) -> Result<Vec<NameRecord>> {
        let mut records: Vec<NameRecord> = Vec::new();
        for key in self.keys_in(NAMES)? {
            records.extend(read_json(&self.path_of(NAMES, key))?);
        }
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(records)
    }
}
