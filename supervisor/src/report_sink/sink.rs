//! The kinds of destination that a report can have.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_report::{FAILED, Report};
use boundary_sys::error::StepError;
use rustix::io::{self, Errno};
use serde::{Deserialize, Serialize};

use super::file::{Permissions, READER_TIMEOUT};
use super::named::NamedReport;
use super::outbox::{StoredReport, json_line};
use crate::writer::NonBlockingWriter;

const NOT_OUR_REPORT: &str = "what is at that path is not this run's report";

pub enum ReportSink {
    /// The report goes to a descriptor that is already open.
    Stream(NonBlockingWriter),
    /// The report goes to a path.
    Named(NamedReport),
    /// The report goes to `sink`, but only if the file `lease` has not been removed.
    Leased { sink: Box<Self>, lease: OwnedFd },
}

/// What another process needs, beside the sink's descriptor, to make the same sink.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SinkDescription {
    /// A stream has no path.
    path: Option<CString>,
    is_special: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    permissions: Option<Permissions>,
}

impl ReportSink {
    /// Opens the sink for a path, and fails now if the report could not be written later. An older
    /// report at the path is removed.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::Named(NamedReport::open(path)?))
    }

    /// Makes the sink for a regular file in a folder that is already open.
    pub fn in_folder(folder: OwnedFd, path: PathBuf) -> Self {
        Self::Named(NamedReport::in_folder(folder, path))
    }

    fn named(&self) -> Option<&NamedReport> {
        match self {
            Self::Stream(_) => None,
            Self::Named(named) => Some(named),
            Self::Leased { sink, .. } => sink.named(),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        Some(&self.named()?.path)
    }

    pub fn try_clone(&self) -> std::io::Result<Self> {
        Ok(match self {
            Self::Stream(writer) => {
                Self::Stream(NonBlockingWriter::new(writer.as_fd().try_clone_to_owned()?))
            }
            Self::Named(named) => Self::Named(named.try_clone()?),
            Self::Leased { sink, lease } => Self::Leased {
                sink: Box::new(sink.try_clone()?),
                lease: lease.try_clone()?,
            },
        })
    }

    pub fn describe(&self) -> SinkDescription {
        let named = self.named();
        SinkDescription {
            path: named.and_then(|named| CString::new(named.path.as_os_str().as_bytes()).ok()),
            is_special: named.is_some_and(|named| named.is_special),
            permissions: named.and_then(|named| named.permissions),
        }
    }

    pub fn from_description(description: SinkDescription, fd: OwnedFd) -> Self {
        match description.path {
            Some(path) => Self::Named(NamedReport {
                folder: fd,
                path: OsStr::from_bytes(path.as_bytes()).into(),
                is_special: description.is_special,
                permissions: description.permissions,
                route: None,
            }),
            None => Self::Stream(NonBlockingWriter::new(fd)),
        }
    }

    /// Writes the report. A failure is noted in the report itself, for the layer above to pass on.
    pub fn record(&self, report: &mut Report) {
        if let Err(errno) = self.write(&json_line(report), keeps_owner(report)) {
            self.note_failure(errno, report);
        }
    }

    /// Does the same with a stored report, but leaves out what another layer has already written.
    pub(crate) fn record_stored(&self, stored: &StoredReport, report: &mut Report) {
        if let Err(errno) = self.write_stored(stored, keeps_owner(report)) {
            self.note_failure(errno, report);
        }
    }

    fn write_stored(&self, stored: &StoredReport, keeps_owner: bool) -> io::Result<()> {
        if stored.unsent().is_empty() {
            return Ok(());
        }
        match self {
            Self::Stream(writer) => stored.send(writer, READER_TIMEOUT),
            Self::Named(named) if named.is_special => {
                stored.send(&named.entry().open_in_place()?, READER_TIMEOUT)
            }
            _ if self
                .named()
                .is_some_and(|it| it.entry().holds(&stored.line)) =>
            {
                Ok(())
            }
            _ => self.write(&stored.line, keeps_owner),
        }
    }

    fn note_failure(&self, errno: Errno, report: &mut Report) {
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
        if self.named().is_some_and(|it| it.entry().has_content()) {
            report.fail(FAILED, NOT_OUR_REPORT);
        }
    }

    /// Writes a recorded report again if its writer could not keep the owner of the file that it
    /// replaced. The launcher calls this, because it has the caller's ids.
    pub fn restore_owner(&self, report: &Report) {
        if let Self::Named(named) = self
            && report.image.is_some()
            && named.has_changed_owner()
        {
            let _ = named.write(&json_line(report), true);
        }
    }

    /// Writes a recorded report again if the command has replaced a folder or a link in its path.
    /// The launcher calls this, because it sees the caller's mounts.
    pub fn follow_replaced_path(&self, report: &mut Report) {
        if let Self::Named(named) = self
            && let Some(route) = named.diverted_route()
            && let Err(errno) = named.write_along(route, &json_line(report))
        {
            let step = format!("write the report to {:?}", route.given);
            let error = match errno {
                Errno::NOTDIR => {
                    StepError::because(step, "a new link or a file has replaced its folder")
                }
                _ => StepError::new(step, errno),
            };
            report.fail(FAILED, error);
            if route.given.exists() {
                report.fail(FAILED, NOT_OUR_REPORT);
            }
            // The copy in the original folder must show the new status too.
            let _ = named.write(&json_line(report), true);
        }
    }

    fn write(&self, json: &[u8], keeps_owner: bool) -> io::Result<()> {
        match self {
            Self::Stream(writer) => writer.write_all(json, READER_TIMEOUT),
            Self::Named(named) => named.write(json, keeps_owner),
            Self::Leased { lease, .. } if is_removed(lease) => Ok(()),
            Self::Leased { sink, .. } => sink.write(json, keeps_owner),
        }
    }
}

impl AsFd for ReportSink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stream(writer) => writer.as_fd(),
            Self::Named(named) => named.folder.as_fd(),
            Self::Leased { sink, .. } => sink.as_fd(),
        }
    }
}

/// In an image's user namespace, the ids of the older report's owner mean other users.
fn keeps_owner(report: &Report) -> bool {
    report.image.is_none()
}

/// Returns whether an open file no longer has a name.
pub fn is_removed(file: &OwnedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|stat| stat.st_nlink == 0)
}
