//! Temporary files that let a report appear whole or not at all.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::{self, Errno};
use rustix::time::{ClockId, clock_gettime};

use crate::descriptors::proc_fd_path;

const MODE: Mode = Mode::from_raw_mode(0o666);

/// The name of a report starts with this while it is being written.
pub const DRAFT_PREFIX: &str = ".boundary-";

/// A new file that has no name until it is complete, so that the kernel removes it if its writer is
/// killed. It cannot replace another file, and some file systems do not have such files.
pub(super) struct UnnamedFile<'a> {
    folder: &'a OwnedFd,
    pub(super) file: OwnedFd,
}

impl<'a> UnnamedFile<'a> {
    pub(super) fn create(folder: &'a OwnedFd) -> io::Result<Self> {
        let flags = OFlags::WRONLY | OFlags::TMPFILE | OFlags::CLOEXEC;
        let file = fs::openat(folder, ".", flags, MODE)?;
        Ok(Self { folder, file })
    }

    pub(super) fn link_as(self, name: &OsStr) -> io::Result<()> {
        let path = proc_fd_path(&self.file);
        fs::linkat(fs::CWD, path, self.folder, name, AtFlags::SYMLINK_FOLLOW)
    }
}

/// A new file beside the report, which is removed on drop unless it has been renamed.
pub(super) struct Draft<'a> {
    folder: &'a OwnedFd,
    name: String,
    is_renamed: bool,
}

impl<'a> Draft<'a> {
    /// Creates an empty draft, and also returns the descriptor to write it through.
    pub(super) fn create(folder: &'a OwnedFd) -> io::Result<(Self, OwnedFd)> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        loop {
            // PIDs repeat across namespaces, so the clock names the file.
            let now = clock_gettime(ClockId::Monotonic);
            let name = format!("{DRAFT_PREFIX}{}-{}", now.tv_sec, now.tv_nsec);
            let file = match fs::openat(folder, &name, flags, MODE) {
                Err(Errno::EXIST) => continue,
                opened => opened?,
            };
            let draft = Self {
                folder,
                name,
                is_renamed: false,
            };
            return Ok((draft, file));
        }
    }

    pub(super) fn rename_to(mut self, name: &OsStr) -> io::Result<()> {
        fs::renameat(self.folder, &self.name, self.folder, name)?;
        self.is_renamed = true;
        Ok(())
    }

    /// Swaps the draft with the folder `name`. That folder stays under the draft's name, because
    /// the removal on drop does not apply to folders.
    pub(super) fn swap_with_folder(self, name: &OsStr) -> io::Result<()> {
        let folder = self.folder;
        fs::renameat_with(folder, &self.name, folder, name, RenameFlags::EXCHANGE)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_renamed {
            let _ = fs::unlinkat(self.folder, &self.name, AtFlags::empty());
        }
    }
}
