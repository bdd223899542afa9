//! Changes the uppermost layer of a stack as writing through an overlay would.
//!
//! A path may lead through the links of any layer, which are followed inside the image. Every
//! change is then made by one name in a folder that was opened without following any link.
//!
//! A deletion becomes a whiteout for each name that it covers. The layers thus need none of the
//! extended attributes that mark an overlay's opaque folders.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec};
use rustix::io::Errno;

use super::attributes::{Attributes, modification_time, set_time};
use super::content::{Copier, Failure};
use crate::archive::relative_path;
use crate::layer_stack::{LayerStack, Node};
use crate::limits::MAX_DEPTH;

/// The position of the new layer in its stack.
const NEW: usize = 0;

pub(super) struct NewLayer {
    stack: LayerStack,
    /// Most entries are in the folder of the one before, so that stays open. It comes with its path
    /// in the archive.
    current: Option<(PathBuf, Rc<OpenFolder>)>,
    /// The bytes that were copied from lower layers, and have yet to count toward the limits.
    pub(super) copied_bytes: u64,
}

/// A folder of the new layer, whose time must survive the changes in it.
struct OpenFolder {
    node: Node,
    fd: OwnedFd,
    modified: Timespec,
}

impl OpenFolder {
    fn open(stack: &LayerStack, node: Node) -> rustix::io::Result<Self> {
        let fd = stack.open_in(NEW, &node.path, OFlags::DIRECTORY)?;
        let modified = modification_time(&fs::fstat(&fd)?);
        Ok(Self { node, fd, modified })
    }

    fn restore_time(&self) -> rustix::io::Result<()> {
        set_time(&self.fd, self.modified)
    }

    /// Calls `create`, which makes the entry `name`. It replaces what an earlier entry left there.
    fn create<T>(
        &self,
        name: &OsStr,
        create: impl Fn(BorrowedFd) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        match create(self.fd.as_fd()) {
            Err(Errno::EXIST) => {}
            result => return Ok(result?),
        }
        match fs::unlinkat(&self.fd, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => std::fs::remove_dir_all(proc_fd_path(&self.fd).join(name))?,
            result => result?,
        }
        Ok(create(self.fd.as_fd())?)
    }

    fn create_file(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = self.create(name, |folder| fs::openat(folder, name, flags, Mode::RUSR))?;
        Ok(file.into())
    }

    /// Returns this folder as the lower layers have it.
    fn below(&self) -> Node {
        let mut node = self.node.clone();
        node.layers.retain(|&layer| layer != NEW);
        node
    }
}

impl NewLayer {
    pub(super) fn open(folders: &[PathBuf]) -> io::Result<Self> {
        Ok(Self {
            stack: LayerStack::open(folders)?,
            current: None,
            copied_bytes: 0,
        })
    }

    /// Returns the new layer's folder for a path. It and its parents are created if need be.
    fn enter_folder(&mut self, path: &Path) -> io::Result<Rc<OpenFolder>> {
        if let Some((current, folder)) = &self.current
            && current == path
        {
            return Ok(folder.clone());
        }
        self.leave_folder()?;
        let node = self
            .stack
            .resolve(path, |parent, name, found| match found {
                Some(node) if !node.kind().is_dir() => Err(Errno::NOTDIR),
                Some(node) if node.layers[0] == NEW => Ok(node),
                _ => {
                    let attributes = match found {
                        Some(lower) => Attributes::copied_from(&lower.stat),
                        None => Attributes::of_implied_folder(),
                    };
                    let parent = OpenFolder::open(&self.stack, parent.clone())?;
                    let made = self.make_folder(&parent, name, &attributes);
                    made.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
                    parent.restore_time()?;
                    self.stack.find(&parent.node, name)?.ok_or(Errno::NOENT)
                }
            })?;
        let folder = Rc::new(OpenFolder::open(&self.stack, node)?);
        self.current = Some((path.into(), folder.clone()));
        Ok(folder)
    }

    /// This must be called after the last entry.
    pub(super) fn leave_folder(&mut self) -> io::Result<()> {
        if let Some((_, folder)) = self.current.take() {
            folder.restore_time()?;
        }
        Ok(())
    }

    pub(super) fn add_folder(
        &mut self,
        parent: &Path,
        name: &OsStr,
        attributes: &Attributes,
    ) -> io::Result<()> {
        let parent = self.enter_folder(parent)?;
        self.make_folder(&parent, name, attributes)
    }

    fn make_folder(
        &self,
        parent: &OpenFolder,
        name: &OsStr,
        attributes: &Attributes,
    ) -> io::Result<()> {
        // Links can lead deeper than any path in the archive does.
        if parent.node.path.iter().count() >= MAX_DEPTH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let earlier = fs::statat(&parent.fd, name, AtFlags::SYMLINK_NOFOLLOW);
        let was_folder = earlier.map(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        if was_folder != Ok(true) {
            parent.create(name, |folder| fs::mkdirat(folder, name, Mode::RWXU))?;
        }
        // What the folder has replaced was covering the lower layers, and they must stay covered.
        if was_folder == Ok(false) {
            self.delete_name(parent, name)?;
        }
        let path = parent.node.path.join(name);
        Ok(attributes.apply_to_open(self.stack.open_in(NEW, &path, OFlags::DIRECTORY)?)?)
    }

    pub(super) fn add_file(&mut self, parent: &Path, name: &OsStr) -> io::Result<File> {
        self.enter_folder(parent)?.create_file(name)
    }

    /// Adds the link or the FIFO that `create` makes in the folder that it is given.
    pub(super) fn add_other(
        &mut self,
        parent: &Path,
        name: &OsStr,
        attributes: &Attributes,
        create: impl Fn(BorrowedFd) -> rustix::io::Result<()>,
    ) -> io::Result<()> {
        let parent = self.enter_folder(parent)?;
        parent.create(name, create)?;
        Ok(attributes.apply_by_name(parent.fd.as_fd(), name)?)
    }

    pub(super) fn add_hard_link(
        &mut self,
        parent: &Path,
        name: &OsStr,
        target: &Path,
        copier: &mut Copier,
    ) -> Result<(), Failure> {
        let no_target = || {
            io::Error::other(format!(
                "it is a link to {target:?}, which is not in the image"
            ))
        };
        let relative = relative_path(target).ok_or_else(no_target)?;
        let target_name = relative.file_name().ok_or_else(no_target)?;
        let target_folder = self.enter_folder(relative.parent().ok_or_else(no_target)?)?;
        let found = self.stack.find(&target_folder.node, target_name)?;
        let found = found.ok_or_else(no_target)?;
        if found.layers[0] != NEW {
            self.copy_up(&target_folder, target_name, &found, copier)?;
            self.copied_bytes += found.stat.st_size as u64;
        }
        let parent = self.enter_folder(parent)?;
        if parent.node.path.join(name) == found.path {
            return Ok(());
        }
        parent.create(name, |folder| {
            fs::linkat(
                &target_folder.fd,
                target_name,
                folder,
                name,
                AtFlags::empty(),
            )
        })?;
        Ok(())
    }

    /// Copies a lower layer's file to the new one. Other images share the original, so it must not
    /// get another name.
    fn copy_up(
        &self,
        folder: &OpenFolder,
        name: &OsStr,
        lower: &Node,
        copier: &mut Copier,
    ) -> Result<(), Failure> {
        let attributes = Attributes::copied_from(&lower.stat);
        match lower.kind() {
            FileType::RegularFile => {
                let original = self
                    .stack
                    .open_in(lower.layers[0], &lower.path, OFlags::RDONLY)?;
                let copy = folder.create_file(name)?;
                copier.copy(File::from(original), &copy)?;
                return Ok(attributes.apply_to_open(copy)?);
            }
            FileType::Symlink => fs::symlinkat(self.stack.read_link(lower)?, &folder.fd, name)?,
            FileType::Fifo => fs::mknodat(&folder.fd, name, FileType::Fifo, Mode::empty(), 0)?,
            _ => return Err(Errno::ISDIR.into()),
        }
        Ok(attributes.apply_by_name(folder.fd.as_fd(), name)?)
    }

    /// Deletes what any layer has under a name, for an entry that is left out.
    pub(super) fn leave_empty(&mut self, parent: &Path, name: &OsStr) -> io::Result<()> {
        let parent = self.enter_folder(parent)?;
        // Creating a file clears away whatever an earlier entry left there.
        parent.create_file(name)?;
        fs::unlinkat(&parent.fd, name, AtFlags::empty())?;
        self.delete_name(&parent, name)
    }

    /// Returns whether the new layer has put something else in place of a folder on this path. The
    /// deletions below it are then done already, and must not follow a new link.
    fn has_replaced(&self, folder: &Path) -> bool {
        let opened = self
            .stack
            .open_in(NEW, folder, OFlags::PATH | OFlags::DIRECTORY);
        matches!(opened, Err(Errno::NOTDIR | Errno::LOOP))
    }

    /// Deletes what the lower layers have under a name. The new layer's own entries stay.
    pub(super) fn delete_from_lower_layers(
        &mut self,
        parent: &Path,
        name: &OsStr,
    ) -> io::Result<()> {
        if self.has_replaced(parent) {
            return Ok(());
        }
        let parent = self.enter_folder(parent)?;
        self.delete_name(&parent, name)
    }

    /// Does the same for every name in a folder.
    pub(super) fn delete_all_from_lower_layers(&mut self, folder: &Path) -> io::Result<()> {
        if self.has_replaced(folder) {
            return Ok(());
        }
        let folder = self.enter_folder(folder)?;
        self.delete_all_names(&folder)
    }

    fn delete_all_names(&self, folder: &OpenFolder) -> io::Result<()> {
        for name in self.stack.names_in(&folder.below())? {
            self.delete_name(folder, &name)?;
        }
        Ok(())
    }

    fn delete_name(&self, folder: &OpenFolder, name: &OsStr) -> io::Result<()> {
        match self.stack.find(&folder.node, name)? {
            Some(node) if node.layers[0] != NEW => make_whiteout(folder, name),
            Some(node) if node.layers.len() > 1 => {
                let inner = OpenFolder::open(&self.stack, node)?;
                self.delete_all_names(&inner)?;
                Ok(inner.restore_time()?)
            }
            _ => Ok(()),
        }
    }
}

fn make_whiteout(folder: &OpenFolder, name: &OsStr) -> io::Result<()> {
    match fs::mknodat(
        &folder.fd,
        name,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    ) {
        Err(Errno::PERM) => Err(io::Error::other(
            "the store's file system cannot mark a file as deleted; put it on ext4, XFS or Btrfs \
             with XDG_CACHE_HOME",
        )),
        result => Ok(result?),
    }
}
