//! Opens the files of a copy.
//!
//! The sandbox's end is a fork of the boundary process, whose memory holds the caller's variables.
//! A planted link must not lead it to its own files in `/proc`.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};

/// Opens a regular file. It never waits for a FIFO's other end.
pub(super) fn open_regular(path: &Path, flags: OFlags, verb: &str) -> Result<File, StepError> {
    let step = || format!("{verb} {path:?}");
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = open_at(CWD, path, flags, ResolveFlags::empty()).step_with(step)?;
    if fs::fstatfs(&file).step_with(step)?.f_type == fs::PROC_SUPER_MAGIC {
        return Err(StepError::new(
            format!("{}, which is in /proc", step()),
            Errno::ACCESS,
        ));
    }
    match FileType::from_raw_mode(fs::fstat(&file).step_with(step)?.st_mode) {
        FileType::RegularFile => Ok(file),
        FileType::Directory => Err(StepError::new(step(), Errno::ISDIR)),
        _ => Err(StepError::new(
            format!("{}, which is no regular file", step()),
            Errno::INVAL,
        )),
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

pub(super) fn create_folders(path: &Path) -> Result<(), StepError> {
    let step = || format!("create the folder {path:?}");
    match std::fs::create_dir_all(path) {
        // The usual error for a path that leads through a file is another than that of `mkdir`.
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(Errno::NOTDIR).step_with(step)
        }
        result => result.step_with(step),
    }
}
