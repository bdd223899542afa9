//! Opens the files of a copy, so that a link that a command has planted gains it nothing.
//!
//! The sandbox's end is a fork of the boundary process, whose memory holds the caller's variables,
//! so no link may lead it to its own files in `/proc`. The host's end has the caller's rights, and
//! often works in a folder that the commands can write to, so it follows only the system's links.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};

use super::system_links::follow_system_links;

/// With these, opening a FIFO does not wait for its other end, and a terminal does not become ours.
pub(super) const HARMLESS: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);
/// With these, a path leads only to what really lies below the folder that it starts from.
pub(super) const STRICTLY_BELOW: ResolveFlags =
    ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS);

/// Where an end of a copy runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Sandbox,
    Host,
}

impl Side {
    /// Returns the path that the caller has named, and the flags to open it with.
    pub(super) fn locate(self, path: &Path) -> (PathBuf, ResolveFlags) {
        match self {
            Self::Sandbox => (path.into(), ResolveFlags::empty()),
            Self::Host => (follow_system_links(path), ResolveFlags::NO_SYMLINKS),
        }
    }

    /// Makes the error for a named path that could not be opened.
    pub(super) fn failure(self, step: String, errno: Errno) -> StepError {
        if self == Self::Host && errno == Errno::LOOP {
            let step = format!("{step} through a link on the host (name the real path)");
            return StepError::new(step, errno);
        }
        StepError::new(step, errno)
    }
}

pub(super) fn open_at(
    start: impl AsFd,
    path: &Path,
    flags: OFlags,
    resolve: ResolveFlags,
) -> io::Result<File> {
    let mut mode = Mode::empty();
    if flags.contains(OFlags::CREATE) {
        mode = Mode::from_raw_mode(0o666);
    }
    let resolve = resolve | ResolveFlags::NO_MAGICLINKS;
    fs::openat2(start, path, flags | OFlags::CLOEXEC, mode, resolve).map(File::from)
}

/// Opens a folder, and first creates it and its parents if they are missing.
pub(super) fn ensure_folder(
    start: BorrowedFd<'_>,
    path: &Path,
    resolve: ResolveFlags,
) -> io::Result<File> {
    // The dot makes an empty path stand for `start`.
    let open = |path: &Path| {
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        open_at(start, &Path::new(".").join(path), flags, resolve)
    };
    match (open(path), path.parent(), path.file_name()) {
        (Err(Errno::NOENT), Some(parent), Some(name)) => {
            let parent = ensure_folder(start, parent, resolve)?;
            match fs::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open(path),
                Err(errno) => Err(errno),
            }
        }
        (opened, ..) => opened,
    }
}

/// Returns the type of an open file. It refuses a special file, and anything in `/proc`.
pub(super) fn copyable_type(file: &File, step: &str) -> Result<FileType, StepError> {
    let file_system = fs::fstatfs(file).step_with(|| step.to_owned())?;
    if file_system.f_type == fs::PROC_SUPER_MAGIC {
        let step = format!("{step}, which is in /proc");
        return Err(StepError::new(step, Errno::ACCESS));
    }
    let status = fs::fstat(file).step_with(|| step.to_owned())?;
    match FileType::from_raw_mode(status.st_mode) {
        kind @ (FileType::RegularFile | FileType::Directory) => Ok(kind),
        _ => {
            let step = format!("{step}, which is no regular file");
            Err(StepError::new(step, Errno::INVAL))
        }
    }
}
