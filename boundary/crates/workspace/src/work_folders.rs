//! Gets rid of the temporary files that the kernel leaves beside each overlay.
//!
//! They hold a mark that the overlay skipped `fsync`, and the kernel mounts none while that
//! remains. Freeing a folder can wait for the disk, so a run only sets them aside. The next run
//! removes them in the background.

use std::path::{Path, PathBuf};

use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{self, Mode};

use crate::error::Result;
use crate::files::{Tree, remove_all};
use crate::progress::Progress;

/// The kernel makes these in a work folder. It gives them no permissions, which would defeat a
/// user's `rm -r`.
const KERNELS_FOLDERS: [&str; 3] = ["work", "work/incompat", "work/incompat/volatile"];
const SPENT_FOLDER: &str = "spent";

/// The work folders of one run. This holds no descriptor, so a helper process can use it.
pub struct WorkFolders {
    pub(crate) scratch: PathBuf,
    pub(crate) numbers: Vec<usize>,
}

impl WorkFolders {
    /// Removes what earlier runs have set aside.
    pub fn remove_spent(&self) -> Result<()> {
        if let Some(spent) = Tree::open(&self.scratch.join(SPENT_FOLDER))? {
            for name in spent.list("")? {
                remove_all(&spent, name, &Progress::default())?;
            }
        }
        Ok(())
    }

    /// Makes the folders ready for the next run. No command may be using the overlays.
    pub fn set_aside(&self) -> Result<()> {
        if let Some(scratch) = Tree::open(&self.scratch)? {
            for number in &self.numbers {
                set_aside(&scratch, number.to_string().as_ref())?;
            }
        }
        Ok(())
    }
}

pub(crate) fn set_aside(scratch: &Tree, work_folder: &Path) -> Result<()> {
    let top = work_folder.join(KERNELS_FOLDERS[0]);
    let Some(node) = scratch.node(&top)? else {
        return Ok(());
    };
    for name in KERNELS_FOLDERS {
        if let Some(folder) = scratch.folder(&work_folder.join(name))? {
            let _ = fs::chmod(proc_fd_path(&folder), Mode::RWXU);
        }
    }
    let spent = scratch.make_subtree(SPENT_FOLDER)?;
    scratch.try_at("move", &top, |parent, name| {
        fs::renameat(parent, name, &spent, node.inode.to_string())
    })
}
