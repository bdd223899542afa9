//! The one tmpfs that backs every new file and folder, so that a single size limit covers them all.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode};
use rustix::io;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

use super::calls::{
    READ_ONLY, clone_restricted, clone_tree, create_file, make_read_only, open_path,
    open_without_links,
};

/// The tmpfs is mounted here because every layout covers this folder, which hides the tmpfs.
const MOUNT_POINT: &str = "/dev";
/// An inode takes about 1 KiB of the kernel's memory, which the size does not cover. One is allowed
/// for this many bytes of the size. Links and extended attributes draw on the same allowance.
const BYTES_PER_INODE: u64 = 2048;
/// The sandbox's own folders and mount points get this many inodes besides.
const SPARE_INODES: u64 = 1024;

pub(super) struct Tmpfs {
    root: OwnedFd,
    /// The files and folders at the top of the tmpfs are numbered, and this is the last number.
    last_name: usize,
    /// These mounts become read-only once everything has been placed in them.
    pending_read_only: Vec<OwnedFd>,
}

impl Tmpfs {
    pub(super) fn mount(size: Option<u64>) -> io::Result<Self> {
        let options = match size {
            Some(size) => {
                let inodes = size / BYTES_PER_INODE + SPARE_INODES;
                CString::new(format!("size={size},nr_inodes={inodes}")).unwrap_or_default()
            }
            None => CString::default(),
        };
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount::mount("tmpfs", MOUNT_POINT, "tmpfs", flags, options.as_c_str())?;
        Ok(Self {
            root: open_path(MOUNT_POINT)?,
            last_name: 0,
            pending_read_only: Vec::new(),
        })
    }

    /// Returns the path of a name in the tmpfs. It is valid until the first entry is placed.
    pub(super) fn path_of(name: &str) -> PathBuf {
        Path::new(MOUNT_POINT).join(name)
    }

    /// Mounts the tmpfs at the same path in the folder that is about to become the root.
    pub(super) fn carry_into(&mut self, root: &Path) -> io::Result<()> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH;
        let copy = mount::open_tree(&self.root, "", flags)?;
        let place = open_without_links(open_path(root)?, Path::new(&MOUNT_POINT[1..]))?;
        let flags =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        mount::move_mount(&copy, "", place, "", flags)?;
        self.root = copy;
        Ok(())
    }

    /// Returns whether the file at `path` is stored in this tmpfs.
    pub(super) fn contains(&self, path: &Path) -> bool {
        match (fs::stat(path), fs::fstat(&self.root)) {
            (Ok(file), Ok(root)) => file.st_dev == root.st_dev,
            _ => false,
        }
    }

    fn next_name(&mut self) -> String {
        self.last_name += 1;
        self.last_name.to_string()
    }

    /// Creates a folder at the top of the tmpfs, and returns its name.
    pub(super) fn create_folder(&mut self, mode: u32) -> io::Result<String> {
        let name = self.next_name();
        fs::mkdirat(&self.root, &name, Mode::from_raw_mode(mode))?;
        Ok(name)
    }

    /// Returns a detached mount of a new, writable folder.
    pub(super) fn writable_folder(&mut self, mode: u32) -> io::Result<OwnedFd> {
        let name = self.create_folder(mode)?;
        clone_tree(&self.root, name)
    }

    /// Returns a detached mount of a new folder, which is writable until [`Self::finish`].
    pub(super) fn read_only_folder(&mut self) -> io::Result<OwnedFd> {
        let folder = self.writable_folder(0o755)?;
        self.pending_read_only
            .push(io::fcntl_dupfd_cloexec(&folder, 3)?);
        Ok(folder)
    }

    /// Returns a detached mount of a new file, which is empty and read-only.
    pub(super) fn read_only_file(&mut self) -> io::Result<OwnedFd> {
        let name = self.next_name();
        create_file(&self.root, &name)?;
        clone_restricted(&self.root, &name, READ_ONLY)
    }

    /// Returns a detached mount of a new file or folder that takes capabilities to open.
    pub(super) fn unreadable(&mut self, file_type: FileType) -> io::Result<OwnedFd> {
        let name = self.next_name();
        if file_type == FileType::Directory {
            fs::mkdirat(&self.root, &name, Mode::empty())?;
        } else {
            fs::fchmod(create_file(&self.root, &name)?, Mode::empty())?;
        }
        clone_restricted(&self.root, &name, READ_ONLY)
    }

    /// Ends the writing to the folders that came from [`Self::read_only_folder`].
    pub(super) fn finish(self) -> io::Result<()> {
        for folder in &self.pending_read_only {
            make_read_only(folder)?;
        }
        Ok(())
    }
}

impl AsFd for Tmpfs {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}
