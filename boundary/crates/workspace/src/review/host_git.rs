//! What a review must know of the host's git.

use std::path::Path;

pub use boundary_git::on_host::GitOnHost;
use boundary_sys::error::StepError;

/// Reads git's settings on the host. The sandbox knows how, since it protects the same files.
pub trait HostGit {
    /// Returns what applies in a real folder of the host, which need not be in a repository.
    fn settings(&self, folder: &Path) -> Result<GitOnHost, StepError>;
}
