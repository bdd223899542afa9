//! Prepares the new files of an apply on the host's file system, out of sight.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boundary_sys::error::Step;
use boundary_sys::file_clock;
use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, StatxFlags};

use crate::error::{Result, refuse};
use crate::files::{Kind, Node, Tree, attributes, content, remove_all};
use crate::layer::{Comparison, Pair};
use crate::review::Change;
use crate::store::Workspace;

/// The staging folder has this name, with the number of the workspace's inode after it.
const NAME_PREFIX: &str = ".boundary-apply";

/// A name in a staging folder. It holds a change's new file, and later what that has displaced.
pub(super) struct Staged {
    pub(super) folder: Rc<Tree>,
    pub(super) name: PathBuf,
    /// This is false if what the change creates goes to the caller.
    pub(super) keeps_owner: bool,
}

/// The staging folder for one kept folder. Dropping this removes it.
pub(super) struct Staging<'a> {
    workspace: &'a Workspace,
    comparison: &'a Comparison,
    name: String,
    /// This is made for the first change.
    folder: Option<Rc<Tree>>,
    /// The staged name of each of the workspace's files that has several names.
    first_names: BTreeMap<u64, PathBuf>,
}

impl<'a> Staging<'a> {
    pub(super) fn new(workspace: &'a Workspace, comparison: &'a Comparison) -> Self {
        let inode = fs::fstat(&workspace.folder).map_or(0, |stat| stat.st_ino);
        Self {
            workspace,
            comparison,
            name: format!("{NAME_PREFIX}-{inode}-{}", comparison.number),
            folder: None,
            first_names: BTreeMap::new(),
        }
    }

    /// A file can only be renamed within one mount. So the staging folder is in the workspace if
    /// that is on the host folder's mount, and otherwise in the host's folder itself.
    fn folder(&mut self) -> Result<Rc<Tree>> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        self.remove()?;
        let (scratch, host) = (self.workspace.scratch()?, &self.comparison.host);
        let parent = if mount_of(&scratch)? == mount_of(host)? {
            &scratch
        } else {
            host
        };
        let folder = Rc::new(parent.make_subtree(&self.name)?);
        Ok(self.folder.insert(folder).clone())
    }

    /// Removes the staging folder, which an apply that was killed may have left too.
    fn remove(&self) -> Result<()> {
        let progress = &self.workspace.progress;
        remove_all(&self.workspace.scratch()?, &self.name, progress)?;
        if self.comparison.host.has(&self.name)? {
            remove_all(&self.comparison.host, &self.name, progress)?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, change: &Change) -> Result<Staged> {
        let staged = Staged {
            folder: self.folder()?,
            name: change.position.to_string().into(),
            keeps_owner: self.keeps_owners(),
        };
        let pair = &self.comparison.pairs[change.position];
        let Some(stored) = &pair.new else {
            return Ok(staged);
        };
        let (tree, node) = (self.comparison.stored.tree_of(stored), &stored.node);
        let create = |make: &dyn Fn(&Tree) -> rustix::io::Result<()>| {
            make(&staged.folder).step_with(|| self.comparison.host.step("write", &pair.path))?;
            if self.keeps_owners() {
                attributes::set_owner(&*staged.folder, &staged.name, node);
            }
            Ok::<_, crate::error::Error>(())
        };
        match node.kind {
            Kind::File => self.add_file(change, tree, node, &staged)?,
            Kind::Link => {
                let Some(target) = tree.read_link(&pair.path)? else {
                    return Err(vanished(change));
                };
                create(&|folder| fs::symlinkat(OsStr::from_bytes(&target), folder, &staged.name))?;
            }
            // Any other folder is made in its place, where it inherits the group of its parent.
            Kind::Folder if change.old.is_some_and(|old| !old.is_folder()) => {
                let mode = Mode::from_raw_mode(node.permissions());
                create(&|folder| fs::mkdirat(folder, &staged.name, mode))?;
            }
            Kind::Folder => {}
            Kind::Whiteout | Kind::Special(_) => refuse!("{:?} cannot be created", pair.path),
        }
        Ok(staged)
    }

    /// The users of an image are nobody on the host, so their files go to the caller.
    fn keeps_owners(&self) -> bool {
        self.workspace.image().is_none()
    }

    fn add_file(
        &mut self,
        change: &Change,
        tree: &Tree,
        node: &Node,
        staged: &Staged,
    ) -> Result<()> {
        let (host, folder) = (&self.comparison.host, &*staged.folder);
        let pair = &self.comparison.pairs[change.position];
        let step = || host.step("write", &pair.path);
        let checked_content = &change.details.checked_content;
        if checked_content.is_none()
            && let Some(first) = self.first_names.get(&node.inode)
            && fs::linkat(folder, first, folder, &staged.name, AtFlags::empty()).is_ok()
        {
            return Ok(());
        }
        let mut file = match self.create_beside(pair, staged) {
            Some(file) => file,
            None => folder.create_file(&staged.name)?,
        };
        if let Some(bytes) = checked_content {
            file.write_all(bytes).step_with(step)?;
        } else {
            let Some(source) = tree.open_file(&pair.path)? else {
                return Err(vanished(change));
            };
            content::copy(&source, &file, &self.workspace.progress).step_with(step)?;
            if node.has_other_names {
                self.first_names.insert(node.inode, staged.name.clone());
            }
        }
        // A diff does not show attributes, so the host's stay and the workspace's are not carried.
        if let Ok(Some(old)) = host.open_file(&pair.path) {
            attributes::copy_extended(old, &file);
        }
        if self.keeps_owners() {
            attributes::set_owner(&file, "", node);
        }
        // Git's configuration can hold a token, and nothing shows a change to its mode.
        let mode_source = change
            .old
            .filter(|old| checked_content.is_some() && old.kind == Kind::File);
        let mode = Mode::from_raw_mode(mode_source.unwrap_or(*node).permissions());
        Ok(fs::fchmod(&file, mode).step_with(step)?)
    }

    /// Creates the file without a name in the nearest folder that the host has, and then names it.
    /// So it inherits that folder's group, access list and label. Not every file system can do this.
    fn create_beside(&self, pair: &Pair, staged: &Staged) -> Option<File> {
        let pairs = &self.comparison.pairs;
        let mut parent = &pairs[pair.parent];
        while !parent.is_folder_on_host() && !parent.path.as_os_str().is_empty() {
            parent = &pairs[parent.parent];
        }
        let parent = self.comparison.host.folder(&parent.path).ok()??;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = fs::openat(parent, ".", flags, Mode::RUSR | Mode::WUSR).ok()?;
        let (source, follow) = (proc_fd_path(&file), AtFlags::SYMLINK_FOLLOW);
        fs::linkat(CWD, source, &*staged.folder, &staged.name, follow).ok()?;
        Some(file.into())
    }

    /// Gives the staging folder a name under which nothing removes it, and returns its path.
    pub(super) fn keep(mut self) -> Option<PathBuf> {
        let path = self.folder.take()?.path.clone();
        let kept = path.with_file_name(format!("boundary-replaced-{}", file_clock::coarse_now().0));
        match fs::rename(&path, &kept) {
            Ok(()) => Some(kept),
            Err(_) => {
                std::mem::forget(self);
                Some(path)
            }
        }
    }

    /// Waits for the disk, so that a power cut cannot leave a file that is neither old nor new.
    pub(super) fn flush(&self) -> Result<()> {
        if let Some(folder) = &self.folder {
            let flushed = folder.open_for_reading(Path::new("")).and_then(fs::syncfs);
            flushed
                .step_with(|| format!("write to the disk of {:?}", self.comparison.host.path))?;
        }
        Ok(())
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

fn mount_of(folder: impl AsFd) -> Result<u64> {
    let stat = fs::statx(folder, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID);
    Ok(stat.step("find a folder's mount")?.stx_mnt_id)
}

fn vanished(change: &Change) -> crate::error::Error {
    crate::error::Error::Refused(format!(
        "{:?} changed in the workspace during the apply, so nothing was applied; try again",
        change.shown_path
    ))
}
