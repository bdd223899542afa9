//! Finds, creates and locks the store's folder.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::path::xdg_folder;
use rustix::fs::{FlockOperation, Mode, chmod};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::files::{create_folder, list, lock, read_json, write_json};
use crate::digest::Digest;
use crate::error::{Result, refuse};

const VERSION: u32 = 1;
const HEADER_FILE: &str = "store.json";
pub(super) const NAMES: &str = "names";
pub(super) const IMAGES: &str = "images";
pub(super) const LAYERS: &str = "layers";
pub(super) const SCRATCH: &str = "scratch";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

pub struct Store {
    /// The real path of the folder.
    pub(super) path: PathBuf,
}

impl Store {
    /// Returns the path of this user's store, which may not exist yet.
    pub fn location() -> Option<PathBuf> {
        let cache = xdg_folder("XDG_CACHE_HOME", ".cache")?;
        Some(cache.join("boundary/images"))
    }

    /// Opens this user's store. Returns `None` if nothing was ever imported.
    pub fn open() -> Result<Option<Self>> {
        let Some(location) = Self::location() else {
            return Ok(None);
        };
        let step = || format!("open the image store {location:?}");
        let path = match location.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.step_with(step)?,
        };
        let metadata = path.metadata().step_with(step)?;
        if metadata.uid() != geteuid().as_raw() {
            refuse!("the image store {path:?} is another user's; set XDG_CACHE_HOME to your own");
        }
        match read_json(&path.join(HEADER_FILE))? {
            None => Ok(None),
            Some(Header { version: VERSION }) => {
                // A `chmod -R` or a restored backup may have opened the folder since its creation.
                if metadata.mode() & 0o077 != 0 {
                    make_private(&path)?;
                }
                Ok(Some(Self { path }))
            }
            Some(Header { version }) => refuse!(
                "the image store {path:?} has version {version} of the format; use a newer boundary"
            ),
        }
    }

    pub fn open_or_create() -> Result<Self> {
        if let Some(store) = Self::open()? {
            return Ok(store);
        }
        let Some(location) = Self::location() else {
            refuse!("images have no folder; set HOME or XDG_CACHE_HOME");
        };
        for name in [NAMES, IMAGES, LAYERS, SCRATCH] {
            create_folder(&location.join(name))?;
        }
        let step = || format!("create the image store {location:?}");
        let store = Self {
            path: location.canonicalize().step_with(step)?,
        };
        make_private(&store.path)?;
        let _lock = store.lock()?;
        write_json(&store.path.join(HEADER_FILE), &Header { version: VERSION })?;
        Ok(store)
    }

    /// Keeps other processes from changing names and records until the result is dropped.
    pub(super) fn lock(&self) -> Result<Option<File>> {
        lock(&self.path, FlockOperation::LockExclusive)
    }

    /// Returns the path of an entry in one of the store's folders.
    pub(super) fn path_of(&self, folder: &str, key: Digest) -> PathBuf {
        self.path.join(folder).join(key.hex())
    }

    /// Returns the keys of the entries in one of the store's folders.
    pub(super) fn keys_in(&self, folder: &str) -> Result<Vec<Digest>> {
        let mut keys = Vec::new();
        for path in list(&self.path.join(folder))? {
            let name = path.file_name().and_then(|name| name.to_str());
            keys.extend(name.and_then(Digest::from_hex));
        }
        Ok(keys)
    }
}

/// The layers hold set-id programs, which no other user may reach.
fn make_private(store: &Path) -> Result<()> {
    Ok(chmod(store, Mode::RWXU).step_with(|| format!("make the image store {store:?} private"))?)
}
