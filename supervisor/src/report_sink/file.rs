//! Writes a report to a path that the command may have tampered with.
//!
//! Links are resolved once, before the command starts. No later step follows one, because the
//! command could have planted it to send the report elsewhere.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};
use rustix::process::{Gid, Uid};

use super::draft::Draft;
use crate::writer::NonBlockingWriter;

/// How long the reader of a pipe has to turn up and take the report.
pub(super) const READER_TIMEOUT: Duration = Duration::from_secs(1);
/// The most links that are followed, which is the kernel's limit too.
const LINK_LIMIT: usize = 40;
const FOLDER_FLAGS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Follows links in the last part of a path, so that the report is written through a link, as a
/// shell would write it, and does not replace it.
pub(super) fn follow_links(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..LINK_LIMIT {
        let Ok(target) = path.read_link() else { break };
        path.set_file_name(target);
    }
    path
}

/// Opens the folder of `path` and checks that a report could be written there. It also returns
/// whether the path is a FIFO or a device. Each error is the one that `open` would give.
pub(super) fn check_writable(path: &Path) -> io::Result<(OwnedFd, bool)> {
    let name = path.file_name().ok_or(Errno::ISDIR)?;
    if path.as_os_str().as_bytes().ends_with(b"/") {
        return Err(Errno::ISDIR);
    }
    let parent = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let folder = fs::open(parent, FOLDER_FLAGS, Mode::empty())?;
    let is_special = match file_type_in(&folder, name)? {
        None => {
            Draft::create(&folder)?;
            false
        }
        Some(FileType::Directory) => return Err(Errno::ISDIR),
        Some(FileType::Socket) => return Err(Errno::NXIO),
        Some(FileType::Symlink) => return Err(Errno::LOOP),
        Some(file_type) => {
            fs::accessat(&folder, name, Access::WRITE_OK, AtFlags::empty())?;
            file_type != FileType::RegularFile
        }
    };
    Ok((folder, is_special))
}

/// Writes the report as a regular file. `folder` is the folder of `path` as it was at the start.
pub(super) fn write_regular(folder: &OwnedFd, path: &Path, json: &[u8]) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default();
    match write_in_folder(folder, name, json) {
        // A build that cleans first removes the folder, and makes it again.
        Err(Errno::NOENT) if path.is_absolute() => {
            let parent = path.parent().unwrap_or(path);
            let no_links = ResolveFlags::NO_SYMLINKS;
            let folder = fs::openat2(CWD, parent, FOLDER_FLAGS, Mode::empty(), no_links)?;
            write_in_folder(&folder, name, json)
        }
        written => written,
    }
}

fn write_in_folder(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    match file_type_in(folder, name)? {
        // The command has put a folder in the way. It is moved aside, so nothing in it is lost.
        Some(FileType::Directory) => {
            let (draft, _) = Draft::create(folder)?;
            draft.swap_with_folder(name)?;
            replace(folder, name, json)
        }
        Some(FileType::RegularFile) => match replace(folder, name, json) {
            // A mount point, or a file in a folder that we may not change, can still be written.
            Err(Errno::BUSY | Errno::ACCESS | Errno::PERM | Errno::ROFS) => {
                write_in_place(folder, name, json)
            }
            replaced => replaced,
        },
        _ => replace(folder, name, json),
    }
}

/// Replaces `name` atomically, and keeps the mode and owner of a regular file where we may.
fn replace(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    let (draft, file) = Draft::create(folder)?;
    if let Ok(old) = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
        && FileType::from_raw_mode(old.st_mode) == FileType::RegularFile
    {
        let (owner, group) = (Uid::from_raw(old.st_uid), Gid::from_raw(old.st_gid));
        let _ = fs::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o666));
        let _ = fs::fchown(&file, Some(owner), Some(group));
    }
    NonBlockingWriter::new(file).write_all(json, Duration::ZERO)?;
    draft.rename_to(name)
}

pub(super) fn write_in_place(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    let flags = OFlags::WRONLY
        | OFlags::TRUNC
        | OFlags::NOFOLLOW
        | OFlags::NONBLOCK
        | OFlags::NOCTTY
        | OFlags::CLOEXEC;
    let deadline = Instant::now() + READER_TIMEOUT;
    loop {
        match fs::openat(folder, name, flags, Mode::empty()) {
            // The FIFO has no reader yet, and `poll` cannot wait for one to arrive.
            Err(Errno::NXIO) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(2));
            }
            opened => return NonBlockingWriter::new(opened?).write_all(json, READER_TIMEOUT),
        }
    }
}

fn file_type_in(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(FileType::from_raw_mode(stat.st_mode))),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}
