//! Finds, creates and locks the store's folder, and reads and writes the small files in it.

use std::env;
use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::{FlockOperation, Mode, chmod, flock};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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
        let absolute = |name| env::var_os(name).filter(|value| Path::new(value).is_absolute());
        let cache = match absolute("XDG_CACHE_HOME") {
            Some(cache) => PathBuf::from(cache),
            None => Path::new(&absolute("HOME")?).join(".cache"),
        };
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

/// Locks a folder. Returns `None` if it is missing, or is busy and `operation` does not wait.
pub(super) fn lock(folder: &Path, operation: FlockOperation) -> Result<Option<File>> {
    let step = || format!("lock {folder:?}");
    let file = match File::open(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.step_with(step)?,
    };
    match retry_on_intr(|| flock(&file, operation)) {
        Err(Errno::AGAIN) => Ok(None),
        result => Ok(result.map(|()| Some(file)).step_with(step)?),
    }
}

/// Returns the paths in a folder. One that is missing has none.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let step = || format!("list {folder:?}");
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.step_with(step)?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry.step_with(step)?.path());
    }
    Ok(paths)
}

pub(super) fn create_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    Ok(created.step_with(|| format!("create {path:?}"))?)
}

/// Returns `None` if the file is missing.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.step_with(|| format!("read {path:?}"))?,
    };
    match serde_json::from_slice(&text) {
        Ok(value) => Ok(Some(value)),
        Err(error) => {
            refuse!("{path:?} is damaged ({error}); delete it, and import the image again")
        }
    }
}

/// Replaces a file in one step, which outlasts a power cut. The caller must hold the store's lock.
pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let step = || format!("write {path:?}");
    let draft = path.with_file_name("draft");
    let mut text = serde_json::to_vec_pretty(value).step_with(step)?;
    text.push(b'\n');
    let written = File::create(&draft)
        .and_then(|mut file| file.write_all(&text).and_then(|()| file.sync_all()))
        .and_then(|()| std::fs::rename(&draft, path));
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written.step_with(step)?;
    sync_folder(path.parent().unwrap_or(path))
}

/// Waits until the changes to a folder's own entries are on the disk.
pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    let synced = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(synced.step_with(|| format!("write {folder:?} to the disk"))?)
}

/// Removes a file or a tree, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    let removed = match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => std::fs::remove_dir_all(path),
        result => result,
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => Ok(result.step_with(|| format!("remove {path:?}"))?),
    }
}
