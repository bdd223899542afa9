//! Keeps the handle of a boundary that has ended from reaching a later one of the same name.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::state::entries::LOCK;

/// The state folder through which a handle reaches its boundary.
#[derive(Clone, Debug)]
pub(super) struct StatePath {
    pub(super) path: PathBuf,
    /// Each boundary makes the lock file anew, so its inode and its time tell one from the next.
    lock: Option<(u64, SystemTime)>,
}

impl StatePath {
    /// Stands for whichever boundary has the folder when it is used.
    pub(super) fn of_any(path: &Path) -> Self {
        Self {
            path: path.into(),
            lock: None,
        }
    }

    /// Stands for the boundary that has the folder now.
    pub(super) fn of_current(path: &Path) -> Self {
        Self {
            path: path.into(),
            lock: identify_lock(path),
        }
    }

    /// Returns the path, unless the folder has passed to another boundary.
    pub(super) fn checked(&self) -> io::Result<&Path> {
        let path = &self.path;
        if let Some(ours) = self.lock
            && identify_lock(path).is_some_and(|current| current != ours)
        {
            return Err(io::Error::other(format!(
                "this boundary has ended, and another has taken its place at {path:?}"
            )));
        }
        Ok(path)
    }
}

fn identify_lock(folder: &Path) -> Option<(u64, SystemTime)> {
    let metadata = folder.join(LOCK).symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.modified().ok()?))
}
