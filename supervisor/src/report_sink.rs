//! Where a report goes. It is opened before the command starts, and any layer may be the one that writes to it.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{Gid, Uid};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::writer::NonBlockingWriter;
use boundary_report::{FAILED, Report};
use boundary_sys::error::StepError;

/// How long the reader of a pipe has to turn up and take the report.
const READER_PATIENCE: Duration = Duration::from_secs(1);
/// How the name of a report begins while it is being written.
pub const DRAFT_PREFIX: &str = ".boundary-";
const LINK_LIMIT: usize = 40;
const WRITE: OFlags = OFlags::WRONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOCTTY)
    .union(OFlags::NONBLOCK);

pub enum ReportSink {
    /// A descriptor that is already open.
    Stream(NonBlockingWriter),
    /// The last name of the path, in a folder that is held open and so is the caller's whatever is mounted later.
    ///
    /// It is written in place only if it was a FIFO or a device to begin with, and not because the command left one.
    Named {
        folder: OwnedFd,
        path: PathBuf,
        is_special: bool,
    },
    /// Ours to write only for as long as the file `lease` has not been removed.
    Leased { sink: Box<Self>, lease: OwnedFd },
}

/// What it takes, with its descriptor, to make the same sink in another process: the path, unless it is a stream.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SinkDescription {
    path: Option<CString>,
    is_special: bool,
}

impl ReportSink {
    /// Fails now if the report could not be written later.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        // Write through a link, as a shell would, rather than replace it.
        for _ in 0..LINK_LIMIT {
            let Ok(target) = path.read_link() else { break };
            path.set_file_name(target);
        }
        let name = path
            .file_name()
            .filter(|_| !path.as_os_str().as_bytes().ends_with(b"/"))
            .ok_or(Errno::ISDIR)?;
        let folder = open_folder_of(&path)?;
        let kind = kind_of(&folder, name)?;
        match kind {
            None => Draft::create(&folder).map(drop)?,
            Some(FileType::Directory) => return Err(Errno::ISDIR),
            Some(FileType::Socket) => return Err(Errno::NXIO),
            Some(FileType::Symlink) => return Err(Errno::LOOP),
            Some(_) => fs::accessat(&folder, name, Access::WRITE_OK, AtFlags::empty())?,
        }
        Ok(Self::Named {
            folder,
            path,
            is_special: kind.is_some_and(|kind| kind != FileType::RegularFile),
        })
    }

    pub fn in_folder(folder: OwnedFd, path: PathBuf) -> Self {
        Self::Named {
            folder,
            path,
            is_special: false,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stream(_) => None,
            Self::Named { path, .. } => Some(path),
            Self::Leased { sink, .. } => sink.path(),
        }
    }

    pub fn describe(&self) -> SinkDescription {
        let path = self
            .path()
            .and_then(|path| CString::new(path.as_os_str().as_bytes()).ok());
        SinkDescription {
            path,
            is_special: matches!(
                self,
                Self::Named {
                    is_special: true,
                    ..
                }
            ),
        }
    }

    pub fn from_description(describe: SinkDescription, fd: OwnedFd) -> Self {
        match describe.path {
            Some(path) => Self::Named {
                folder: fd,
                path: OsStr::from_bytes(path.as_bytes()).into(),
                is_special: describe.is_special,
            },
            None => Self::Stream(NonBlockingWriter::new(fd)),
        }
    }

    /// Writes the report. If that fails, the report itself says so, for the layer above to pass on.
    pub fn record(&self, report: &mut Report) {
        let mut json = serde_json::to_vec(report).unwrap_or_default();
        json.push(b'\n');
        let written = match self {
            Self::Leased { lease, .. } if is_removed(lease) => Ok(()),
            Self::Leased { sink, .. } => return sink.record(report),
            Self::Stream(outlet) => outlet.write_all(&json, READER_PATIENCE),
            Self::Named {
                folder,
                path,
                is_special: true,
            } => write_in_place(folder, path.file_name().unwrap_or_default(), &json),
            Self::Named { folder, path, .. } => {
                let name = path.file_name().unwrap_or_default();
                write_named(folder, name, &json).or_else(|errno| match errno {
                    // A build that cleans first removes the folder, and makes it again.
                    Errno::NOENT if path.is_absolute() => {
                        write_named(&reopen_folder_of(path)?, name, &json)
                    }
                    _ => Err(errno),
                })
            }
        };
        let to = || {
            self.path()
                .map(|path| format!(" to {path:?}"))
                .unwrap_or_default()
        };
        match written {
            Ok(()) => {}
            Err(Errno::NXIO | Errno::TIMEDOUT) => {
                report.fail(
                    FAILED,
                    format_args!(
                        "cannot write the report{}: no reader took it in {READER_PATIENCE:?}",
                        to()
                    ),
                );
            }
            Err(errno) => report.fail(
                FAILED,
                StepError::new(format!("write the report{}", to()), errno),
            ),
        }
    }
}

pub fn is_removed(file: &OwnedFd) -> bool {
    fs::fstat(file).is_ok_and(|stat| stat.st_nlink == 0)
}

fn open_folder_of(path: &Path) -> io::Result<OwnedFd> {
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    fs::open(
        folder,
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// Through no link, which the command may have left to send the report elsewhere.
fn reopen_folder_of(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::openat2(
        fs::CWD,
        path.parent().unwrap_or(path),
        flags,
        Mode::empty(),
        fs::ResolveFlags::NO_SYMLINKS,
    )
}

impl AsFd for ReportSink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stream(outlet) => outlet.as_fd(),
            Self::Named { folder, .. } => folder.as_fd(),
            Self::Leased { sink, .. } => sink.as_fd(),
        }
    }
}

fn kind_of(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(FileType::from_raw_mode(stat.st_mode))),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}

/// Never follows a link: the command may have planted one since the path was checked.
fn write_named(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    match kind_of(folder, name)? {
        // The command has put a folder in the way. It trades places with the report, and so is not lost.
        Some(FileType::Directory) => {
            let (draft, _) = Draft::create(folder)?;
            fs::renameat_with(folder, &draft.name, folder, name, fs::RenameFlags::EXCHANGE)?;
            replace(folder, name, json)
        }
        // A file that is a mount point, or whose folder is not ours to change, can be written but not replaced.
        Some(FileType::RegularFile) => replace(folder, name, json).or_else(|errno| match errno {
            Errno::BUSY | Errno::ACCESS | Errno::PERM | Errno::ROFS => {
                write_in_place(folder, name, json)
            }
            _ => Err(errno),
        }),
        _ => replace(folder, name, json),
    }
}

fn replace(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    let (mut draft, file) = Draft::create(folder)?;
    let old = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    if let Some(old) =
        old.filter(|old| FileType::from_raw_mode(old.st_mode) == FileType::RegularFile)
    {
        let _ = fs::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o666));
        let _ = fs::fchown(
            &file,
            Some(Uid::from_raw(old.st_uid)),
            Some(Gid::from_raw(old.st_gid)),
        );
    }
    NonBlockingWriter::new(file).write_all(json, Duration::ZERO)?;
    fs::renameat(folder, &draft.name, folder, name)?;
    draft.name.clear();
    Ok(())
}

fn write_in_place(folder: &OwnedFd, name: &OsStr, json: &[u8]) -> io::Result<()> {
    let deadline = Instant::now() + READER_PATIENCE;
    loop {
        match fs::openat(
            folder,
            name,
            WRITE | OFlags::TRUNC | OFlags::NOFOLLOW,
            Mode::empty(),
        ) {
            // A FIFO without a reader yet. Its arrival is nothing that can be waited for.
            Err(Errno::NXIO) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(2));
            }
            opened => return NonBlockingWriter::new(opened?).write_all(json, READER_PATIENCE),
        }
    }
}

/// A new file beside the report, which is removed again unless it has been renamed.
struct Draft<'a> {
    folder: &'a OwnedFd,
    name: String,
}

impl<'a> Draft<'a> {
    fn create(folder: &'a OwnedFd) -> io::Result<(Self, OwnedFd)> {
        loop {
            // PIDs repeat across namespaces, so the clock names the file.
            let now = clock_gettime(ClockId::Monotonic);
            let name = format!("{DRAFT_PREFIX}{}-{}", now.tv_sec, now.tv_nsec);
            match fs::openat(
                folder,
                &name,
                WRITE | OFlags::CREATE | OFlags::EXCL,
                Mode::from_raw_mode(0o666),
            ) {
                Err(Errno::EXIST) => {}
                opened => return opened.map(|file| (Self { folder, name }, file)),
            }
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            let _ = fs::unlinkat(self.folder, &self.name, AtFlags::empty());
        }
    }
}
