//! Lists folders within the bound on the planner's work.

use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;

use super::repository::CONFIG_FILES;
use super::sealing::Sealer;

/// The name of a submodule may have this many parts. Deeper ones are only checked after the run.
const MAX_NAME_DEPTH: usize = 16;

/// Lists the git folders below `parent`. A submodule's name may have slashes, so plain folders
/// are searched too.
pub(super) fn find_git_folders(
    sealer: &mut Sealer,
    parent: &Path,
    depth: usize,
    found: &mut Vec<PathBuf>,
) -> Result<(), StepError> {
    if depth >= MAX_NAME_DEPTH {
        return Ok(());
    }
    for folder in subfolders(sealer, parent, usize::MAX)? {
        sealer.charge(4)?;
        // `HEAD` alone cannot decide this, because an earlier command may have removed it.
        let has_file = |name: &&str| folder.join(name).is_file();
        if CONFIG_FILES
            .iter()
            .chain(&["HEAD", "commondir"])
            .any(has_file)
        {
            found.push(folder);
        } else {
            find_git_folders(sealer, &folder, depth + 1, found)?;
        }
    }
    Ok(())
}

/// Returns the folders among the first `limit` entries of `folder`, without following links.
pub(super) fn subfolders(
    sealer: &mut Sealer,
    folder: &Path,
    limit: usize,
) -> Result<Vec<PathBuf>, StepError> {
    let mut folders = Vec::new();
    if !folder
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        return Ok(folders);
    }
    for entry in std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .take(limit)
    {
        sealer.charge(1)?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            folders.push(entry.path());
        }
    }
    Ok(folders)
}
