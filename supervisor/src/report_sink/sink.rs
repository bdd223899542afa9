//! The kinds of destination that a report can have.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_report::{FAILED, Report};
use boundary_sys::error::StepError;
use rustix::io::{self, Errno};
use serde::{Deserialize, Serialize};

use super::file::{self, READER_TIMEOUT};
use crate::writer::NonBlockingWriter;

pub enum ReportSink {
    /// The report goes to a descriptor that is already open.
    Stream(NonBlockingWriter),
    /// The report goes to the last name of `path`, in `folder`.
    Named {
        /// The folder is held open, so it stays the caller's whatever is mounted later.
        folder: OwnedFd,
        path: PathBuf,
        /// The path was a FIFO or a device before the command started, and is written in place.
        /// One that the command leaves there is replaced instead.
        is_special: bool,
    },
    /// The report goes to `sink`, but only if the file `lease` has not been removed.
    Leased { sink: Box<Self>, lease: OwnedFd },
}

/// What another process needs, beside the sink's descriptor, to make the same sink.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SinkDescription {
    /// A stream has no path.
    path: Option<CString>,
    is_special: bool,
}

impl ReportSink {
    /// Opens the sink for a path, and fails now if the report could not be written later.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = file::follow_links(path);
        let (folder, is_special) = file::check_writable(&path)?;
        Ok(Self::Named {
            folder,
            path,
            is_special,
        })
    }

    /// Makes the sink for a regular file in a folder that is already open.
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
        let is_special = match self {
            Self::Named { is_special, .. } => *is_special,
            Self::Stream(_) | Self::Leased { .. } => false,
        };
        SinkDescription { path, is_special }
    }

    pub fn from_description(description: SinkDescription, fd: OwnedFd) -> Self {
        match description.path {
            Some(path) => Self::Named {
                folder: fd,
                path: OsStr::from_bytes(path.as_bytes()).into(),
                is_special: description.is_special,
            },
            None => Self::Stream(NonBlockingWriter::new(fd)),
        }
    }

    /// Writes the report. A failure is noted in the report itself, for the layer above to pass on.
    pub fn record(&self, report: &mut Report) {
        let mut json = serde_json::to_vec(report).unwrap_or_default();
        json.push(b'\n');
        let Err(errno) = self.write(&json) else {
            return;
        };
        let step = match self.path() {
            Some(path) => format!("write the report to {path:?}"),
            None => "write the report".to_owned(),
        };
        let error = match errno {
            Errno::NXIO | Errno::TIMEDOUT => {
                StepError::because(step, format!("no reader took it in {READER_TIMEOUT:?}"))
            }
            _ => StepError::new(step, errno),
        };
        report.fail(FAILED, error);
    }

    fn write(&self, json: &[u8]) -> io::Result<()> {
        match self {
            Self::Stream(writer) => writer.write_all(json, READER_TIMEOUT),
            Self::Named {
                folder,
                path,
                is_special: true,
            } => file::write_in_place(folder, path.file_name().unwrap_or_default(), json),
            Self::Named { folder, path, .. } => file::write_regular(folder, path, json),
            Self::Leased { lease, .. } if is_removed(lease) => Ok(()),
            Self::Leased { sink, .. } => sink.write(json),
        }
    }
}

impl AsFd for ReportSink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stream(writer) => writer.as_fd(),
            Self::Named { folder, .. } => folder.as_fd(),
            Self::Leased { sink, .. } => sink.as_fd(),
        }
    }
}

/// Returns whether an open file no longer has a name.
pub fn is_removed(file: &OwnedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|stat| stat.st_nlink == 0)
}
