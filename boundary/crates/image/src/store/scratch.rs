//! Temporary folders in the store. One whose process was killed is removed by a later one.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::{FlockOperation, syncfs};
use rustix::rand::{GetRandomFlags, getrandom};

use super::files::{create_folder, list, lock, remove};
use super::folder::{SCRATCH, Store};
use crate::error::Result;

/// A new, empty folder. It stays until [`Store::remove_unused_scratch`] finds it dropped.
pub struct Scratch {
    path: PathBuf,
    lock: File,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until all that is in the folder is on the disk. One call for the whole file system is
    /// far quicker than one for each file, and reports any write that has failed since the creation.
    pub(super) fn sync(&self) -> Result<()> {
        Ok(syncfs(&self.lock).step("write the image to the disk")?)
    }
}

impl Store {
    pub(super) fn new_scratch_path(&self) -> Result<PathBuf> {
        let mut name = [0; 8];
        getrandom(&mut name, GetRandomFlags::empty()).step("name a temporary folder")?;
        Ok(self.path.join(SCRATCH).join(hex::encode(name)))
    }

    pub fn create_scratch(&self) -> Result<Scratch> {
        loop {
            let path = self.new_scratch_path()?;
            create_folder(&path)?;
            // Until the folder is locked, another process may take it for an unused one.
            if let Some(lock) = lock(&path, FlockOperation::LockExclusive)?
                && lock.metadata().step("lock a temporary folder")?.nlink() > 0
            {
                return Ok(Scratch { path, lock });
            }
        }
    }

    pub fn remove_unused_scratch(&self) -> Result<()> {
        let mut result = Ok(());
        for path in list(&self.path.join(SCRATCH))? {
            if let Some(_lock) = lock(&path, FlockOperation::NonBlockingLockExclusive)? {
                result = result.and(remove(&path));
            }
        }
        result
    }
}
