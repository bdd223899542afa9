//! Writes a report under one name in an open folder, whatever the command has left there.
//!
//! No step follows a link, because the command could have planted it to send the report elsewhere.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::{self, Errno};
use rustix::process::{Gid, Uid};
use serde::{Deserialize, Serialize};

use super::draft::{Draft, UnnamedFile};
use crate::descriptors::proc_fd_path;
use crate::writer::NonBlockingWriter;

/// How long the reader of a pipe has to turn up and take the report.
pub(super) const READER_TIMEOUT: Duration = Duration::from_secs(1);

const OVERWRITE: OFlags = OFlags::WRONLY
    .union(OFlags::TRUNC)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// The mode and owner that a report takes over from the file that it replaces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Permissions {
    mode: u32,
    /// Without this, the group does not change either.
    owner: Option<u32>,
    group: u32,
}

impl Permissions {
    pub(super) fn of(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode,
            owner: Some(stat.st_uid),
            group: stat.st_gid,
        }
    }

    pub(super) fn without_owner(self) -> Self {
        Self {
            owner: None,
            ..self
        }
    }

    pub(super) fn has_owner_of(self, stat: &Stat) -> bool {
        (self.owner, self.group) == (Some(stat.st_uid), stat.st_gid)
    }

    /// Gives them to the file, as far as we may.
    fn apply_to(self, file: &OwnedFd) {
        let _ = fs::fchmod(file, Mode::from_raw_mode(self.mode & 0o666));
        // The ids may have come over a socket, and -1 is not a valid one.
        if let Some(owner) = self.owner
            && owner != u32::MAX
            && self.group != u32::MAX
        {
            let (owner, group) = (Uid::from_raw(owner), Gid::from_raw(self.group));
            let _ = fs::fchown(file, Some(owner), Some(group));
        }
    }
}

/// One name in an open folder.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) folder: &'a OwnedFd,
    pub(super) name: &'a OsStr,
}

impl Entry<'_> {
    pub(super) fn stat(self) -> io::Result<Stat> {
        fs::statat(self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Writes the report as a regular file. If that fails, it removes whatever could be taken for
    /// the report.
    pub(super) fn write_regular(self, json: &[u8], kept: Option<Permissions>) -> io::Result<()> {
        let mut written = self.put(json, kept);
        let mut folder_mode = None;
        if written == Err(Errno::ACCESS) {
            folder_mode = self.make_folder_writable();
            written = self.put(json, kept);
        }
        // What was in the way may have taken the room that the report needs.
        if written.is_err() && self.discard().is_ok() {
            written = self.put(json, kept);
            if written.is_err() {
                let _ = self.discard();
            }
        }
        if let Some(mode) = folder_mode {
            let _ = fs::chmod(proc_fd_path(self.folder), mode);
        }
        written
    }

    /// Removes the file, or empties one that cannot be removed, such as a mount point.
    pub(super) fn discard(self) -> io::Result<()> {
        if fs::unlinkat(self.folder, self.name, AtFlags::empty()).is_err() {
            fs::openat(self.folder, self.name, OVERWRITE, Mode::empty())?;
        }
        Ok(())
    }

    /// Returns whether a reader of this name could find something to take for a report.
    pub(super) fn has_content(self) -> bool {
        self.stat()
            .is_ok_and(|stat| stat.st_size > 0 && type_of(&stat) != FileType::Directory)
    }

    /// Returns whether this is a regular file with exactly these bytes.
    pub(super) fn holds(self, json: &[u8]) -> bool {
        let has_size = |stat: Stat| {
            type_of(&stat) == FileType::RegularFile && stat.st_size == json.len() as i64
        };
        if !self.stat().is_ok_and(has_size) {
            return false;
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let Ok(file) = fs::openat(self.folder, self.name, flags, Mode::empty()) else {
            return false;
        };
        let mut content = vec![0; json.len()];
        io::read(file, &mut content).is_ok() && content == json
    }

    /// Undoes a `chmod` by a command that runs as our own user. Returns the mode to put back.
    fn make_folder_writable(self) -> Option<Mode> {
        let mode = Mode::from_raw_mode(fs::fstat(self.folder).ok()?.st_mode);
        fs::chmod(proc_fd_path(self.folder), mode | Mode::RWXU).ok()?;
        Some(mode)
    }

    fn put(self, json: &[u8], kept: Option<Permissions>) -> io::Result<()> {
        let present = match self.stat() {
            Err(Errno::NOENT) => {
                return self
                    .create(json, kept)
                    .or_else(|_| self.replace(json, kept));
            }
            present => present?,
        };
        match type_of(&present) {
            // The command has put a folder in the way. It is moved aside, so nothing in it is lost.
            FileType::Directory => {
                let (draft, _) = Draft::create(self.folder)?;
                draft.swap_with_folder(self.name)?;
                self.replace(json, kept)
            }
            FileType::RegularFile => {
                let kept = kept.unwrap_or(Permissions::of(&present));
                match self.replace(json, Some(kept)) {
                    // A mount point, or a file in a folder that we may not change, can still be
                    // written.
                    Err(Errno::BUSY | Errno::ACCESS | Errno::PERM | Errno::ROFS) => {
                        self.write_in_place(json)
                    }
                    replaced => replaced,
                }
            }
            _ => self.replace(json, kept),
        }
    }

    /// Creates the entry atomically, in a way that leaves nothing behind if we are killed.
    fn create(self, json: &[u8], kept: Option<Permissions>) -> io::Result<()> {
        let unnamed = UnnamedFile::create(self.folder)?;
        fill(&unnamed.file, json, kept)?;
        unnamed.link_as(self.name)
    }

    /// Replaces the entry atomically.
    fn replace(self, json: &[u8], kept: Option<Permissions>) -> io::Result<()> {
        let (draft, file) = Draft::create(self.folder)?;
        fill(&file, json, kept)?;
        draft.rename_to(self.name)
    }

    pub(super) fn write_in_place(self, json: &[u8]) -> io::Result<()> {
        self.open_in_place()?.write_all(json, READER_TIMEOUT)
    }

    pub(super) fn open_in_place(self) -> io::Result<NonBlockingWriter> {
        let deadline = Instant::now() + READER_TIMEOUT;
        loop {
            match fs::openat(self.folder, self.name, OVERWRITE, Mode::empty()) {
                // The FIFO has no reader yet, and `poll` cannot wait for one to arrive.
                Err(Errno::NXIO) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                opened => return Ok(NonBlockingWriter::new(opened?)),
            }
        }
    }
}

fn fill(file: &OwnedFd, mut json: &[u8], kept: Option<Permissions>) -> io::Result<()> {
    if let Some(permissions) = kept {
        permissions.apply_to(file);
    }
    while !json.is_empty() {
        json = &json[io::write(file, json)?..];
    }
    Ok(())
}

pub(super) fn type_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}
