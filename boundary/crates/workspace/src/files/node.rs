//! What `lstat` says of an entry in a folder.

use boundary_sys::file_clock::Timestamp;
use rustix::fs::{FileType, Stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    /// In a layer of an overlay, this device marks a path as deleted.
    Whiteout,
    /// A FIFO, a socket or a device.
    Special(FileType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    /// The permissions, with the set-id and sticky bits.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) bytes_on_disk: u64,
    pub(crate) inode: u64,
    pub(crate) has_other_names: bool,
    /// Each subfolder adds to a folder's two links. A file system that does not count them says 1.
    pub(crate) may_have_subfolders: bool,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) modified: Timestamp,
    /// No command can set this time, so it shows every change.
    pub(crate) changed: Timestamp,
}

impl Node {
    /// Stands for a whiteout that is yet to be made.
    pub(crate) const WHITEOUT: Self = Self {
        kind: Kind::Whiteout,
        mode: 0,
        size: 0,
        bytes_on_disk: 0,
        inode: 0,
        has_other_names: false,
        may_have_subfolders: false,
        uid: 0,
        gid: 0,
        modified: (0, 0),
        changed: (0, 0),
    };

    pub(crate) fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    /// Returns whether a patch can hold this node's content.
    pub(crate) fn has_content(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link)
    }

    /// Returns the bits of the mode that are compared and applied. The set-id bits never are.
    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o1777
    }
}

impl From<Stat> for Node {
    fn from(stat: Stat) -> Self {
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            FileType::CharacterDevice if stat.st_rdev == 0 => Kind::Whiteout,
            other => Kind::Special(other),
        };
        Self {
            kind,
            mode: stat.st_mode & 0o7777,
            size: stat.st_size as u64,
            bytes_on_disk: stat.st_blocks as u64 * 512,
            inode: stat.st_ino,
            has_other_names: kind != Kind::Folder && stat.st_nlink > 1,
            may_have_subfolders: kind == Kind::Folder && stat.st_nlink != 2,
            uid: stat.st_uid,
            gid: stat.st_gid,
            modified: (stat.st_mtime, stat.st_mtime_nsec as i64),
            changed: (stat.st_ctime, stat.st_ctime_nsec as i64),
        }
    }
}
