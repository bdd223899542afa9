//! Tells a review what git ignores and obeys, on the host or in an image.

use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;
use boundary_workspace::{GitOnHost, HostGit};

/// The git that the caller would run on the host.
pub(super) struct CallersGit {
    pub(super) homes: Vec<PathBuf>,
}

impl HostGit for CallersGit {
    fn settings(&self, folder: &Path) -> Result<GitOnHost, StepError> {
        boundary_sandbox::git_on_host(folder, self.homes.clone()).map_err(|error| {
            StepError::because(format!("read git's settings in {folder:?}"), error)
        })
    }
}

/// The git of an image whose files show at `top`.
pub(super) struct ImagesGit {
    pub(super) top: PathBuf,
}

impl HostGit for ImagesGit {
    fn settings(&self, folder: &Path) -> Result<GitOnHost, StepError> {
        let mut settings = CallersGit { homes: Vec::new() }.settings(folder)?;
        // Neither a repository around the image nor the caller's own rules have a say in it.
        let is_inside = |path: &PathBuf| path.starts_with(&self.top);
        if !settings.work_tree.as_ref().is_some_and(is_inside) {
            return Ok(GitOnHost::default());
        }
        settings.exclude_files.retain(is_inside);
        // Nothing is applied, so a change to a file that git obeys is shown like any other.
        settings.obeyed.clear();
        Ok(settings)
    }
}
