//! Gets rid of the temporary files that the kernel leaves beside each overlay.
//!
//! They hold a mark that the overlay skipped `fsync`, and the kernel mounts none while that
//! remains. Freeing a folder can wait for the disk, so a run only moves them aside. The next run
//! removes them in the background.

use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode};

use crate::error::Result;
use crate::files::{Tree, descriptor_path, remove_all};
use crate::progress::Progress;

/// The kernel gives this name to the folder that it makes in a work folder.
const KERNELS_FOLDER: &str = "work";
const SPENT_FOLDER: &str = "spent";

/// The temporary files of a workspace's earlier runs.
pub struct SpentFiles(PathBuf);

impl SpentFiles {
    pub(crate) fn in_scratch(scratch: &Path) -> Self {
        Self(scratch.join(SPENT_FOLDER))
    }

    /// Removes them. Any process may call this while the workspace is in use.
    pub fn remove(&self) -> Result<()> {
        if let Some(spent) = Tree::open(&self.0)? {
            for name in spent.list("")? {
                remove_all(&spent, name, &Progress::default())?;
            }
        }
        Ok(())
    }
}

/// Makes the work folder with this name ready for another overlay.
pub(crate) fn clear(scratch: &Tree, name: &str) -> Result<()> {
    let path = Path::new(name).join(KERNELS_FOLDER);
    let (Some(node), Some(folder)) = (scratch.node(&path)?, scratch.folder(&path)?) else {
        return Ok(());
    };
    let spent = scratch.make_subtree(SPENT_FOLDER)?;
    scratch.try_at("move", &path, |parent, name| {
        // The kernel gives it no permissions, which would also defeat a user's `rm -r`.
        fs::chmod(descriptor_path(&folder), Mode::RWXU)?;
        for inner in ["incompat", "incompat/volatile"] {
            let flags = fs::OFlags::PATH | fs::OFlags::DIRECTORY | fs::OFlags::CLOEXEC;
            let resolve = fs::ResolveFlags::NO_SYMLINKS;
            if let Ok(inner) = fs::openat2(&folder, inner, flags, Mode::empty(), resolve) {
                fs::chmod(descriptor_path(&inner), Mode::RWXU)?;
            }
        }
        fs::renameat(parent, name, &spent, node.inode.to_string())
    })?;
    scratch.forget_folders();
    Ok(())
}
