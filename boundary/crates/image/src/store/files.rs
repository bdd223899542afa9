//! Locks, lists, reads, writes and removes the store's folders and small files.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, refuse};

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
