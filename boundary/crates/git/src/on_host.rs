//! What git on the host uses in a folder. The sandbox finds it out, and a workspace's review needs it.

use std::path::PathBuf;

/// All paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct GitOnHost {
    /// The top of the work tree that holds the folder.
    pub work_tree: Option<PathBuf>,
    /// The folder that has that work tree's index.
    pub git_folder: Option<PathBuf>,
    /// The files of ignore rules for the whole work tree. A later one wins.
    pub exclude_files: Vec<PathBuf>,
    /// Git runs or obeys what is at these paths, or would if they existed.
    pub obeyed: Vec<PathBuf>,
}
