//! What `diff --json` and `apply --json` print. This is plain data.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The folder from which all the paths start.
    pub root: String,
    /// The changes outside git's own folders. A folder is listed only if its files do not imply it.
    pub changes: Vec<ChangedPath>,
    /// The refs that differ, in every repository.
    pub refs: Vec<MovedRef>,
    /// The git folders that the host does not have.
    pub new_repositories: Vec<String>,
    /// The remotes and upstreams that differ, as lines such as `+remote.origin.url=...`.
    pub git_settings: Vec<String>,
    /// The number of files that hold the commits, refs and indexes.
    pub git_file_count: u64,
    /// The paths that the host has changed too.
    pub conflicts: Vec<String>,
    /// These changes are never applied.
    pub left: Vec<LeftPath>,
    /// The number of changed files that are left out because the host's git ignores them.
    pub ignored_count: u64,
    /// The outermost of the ignored files and folders that have changes.
    pub ignored: Vec<String>,
    /// This is true if the host's folders have been changed.
    pub applied: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedPath {
    /// Bytes that are not UTF-8 are replaced here.
    pub path: String,
    /// This is set if `path` is not exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_bytes: Option<Vec<u8>>,
    pub change: ChangeKind,
    /// The kind in the workspace, or on the host for a path that is deleted.
    pub kind: FileKind,
    /// The permissions in octal, such as `644`.
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    pub conflict: bool,
}

impl ChangedPath {
    /// Returns the path with its bytes as they are.
    pub fn exact_path(&self) -> PathBuf {
        match &self.path_bytes {
            Some(bytes) => OsString::from_vec(bytes.clone()).into(),
            None => self.path.clone().into(),
        }
    }

    pub(crate) fn bytes_unless_text(path: &Path) -> Option<Vec<u8>> {
        match path.to_str() {
            Some(_) => None,
            None => Some(path.as_os_str().as_bytes().into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A FIFO, a socket or a device, which can only be deleted.
    Special,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MovedRef {
    pub git_folder: String,
    pub name: String,
    /// An object's name, or `ref: ` and the name of another ref. A new ref has none.
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeftPath {
    pub path: String,
    pub reason: String,
}
