//! What a review must know of the host's git.

use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;

/// Reads git's settings on the host. The sandbox knows how, since it protects the same files.
pub trait HostGit {
    /// Returns what applies in a real folder of the host, which need not be in a repository.
    fn settings(&self, folder: &Path) -> Result<GitSettings, StepError>;
}

/// All paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct GitSettings {
    /// The top of the work tree that holds the folder.
    pub work_tree: Option<PathBuf>,
    /// The folder that has that work tree's index.
    pub git_folder: Option<PathBuf>,
    /// The files of ignore rules for the whole work tree. A later one wins.
    pub exclude_files: Vec<PathBuf>,
    /// Git runs or obeys what is at these paths, or would if they existed.
    pub obeyed: Vec<PathBuf>,
}
