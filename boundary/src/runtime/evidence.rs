//! Opens the report and the event log, so that a bad path is refused before anything starts.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::Step;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

use super::descriptor_path::Destination;
use crate::error::Result;
use crate::spec::EvidenceSpec;

/// Opens the destination of `--report`.
pub(super) fn open_report(path: &Path, descriptors: &Descriptors) -> Result<ReportSink> {
    let step = || format!("write the report to {path:?} (--report)");
    let opened = match Destination::of(path) {
        Destination::Descriptor(number) => duplicate_for_writing(descriptors, number),
        Destination::OtherProcess => open_for_appending(path),
        Destination::File => return Ok(ReportSink::open(path).step_with(step)?),
    };
    let fd = opened.step_with(step)?;
    Ok(ReportSink::Stream(NonBlockingWriter::new(fd)))
}

/// Removes an older report after a refusal that writes none, so that it is not taken for this run's.
pub(super) fn discard_older_report(paths: &EvidenceSpec) {
    if let Some(path) = &paths.report
        && Destination::of(path) == Destination::File
    {
        let _ = ReportSink::open(path);
    }
}

/// Remembers which file `--events` has opened, because the command may put another in its place.
pub(super) struct EventLogFile {
    path: PathBuf,
    opened: fs::Stat,
}

impl EventLogFile {
    pub(super) fn of(paths: &EvidenceSpec, event_log: &EventLog) -> Option<Self> {
        let path = paths.events.as_deref()?;
        if Destination::of(path) != Destination::File {
            return None;
        }
        Some(Self {
            path: std::path::absolute(path).ok()?,
            opened: fs::fstat(event_log.callers_log()?).ok()?,
        })
    }

    pub(super) fn warn_if_replaced(&self) {
        let Self { path, opened } = self;
        if let Ok(present) = fs::stat(path)
            && (present.st_dev, present.st_ino) != (opened.st_dev, opened.st_ino)
        {
            print_error(format_args!(
                "warning: {path:?} was replaced during the run, and is not this run's event log"
            ));
        }
    }
}

/// Opens the event log, which writes to a file only if `--events` was given.
pub(super) fn open_event_log(paths: &EvidenceSpec, descriptors: &Descriptors) -> Result<EventLog> {
    let mut log = None;
    if let Some(path) = &paths.events {
        let opened = match Destination::of(path) {
            Destination::Descriptor(number) => duplicate_for_writing(descriptors, number),
            Destination::OtherProcess | Destination::File => open_for_appending(path),
        };
        let fd = opened.step_with(|| format!("write events to {path:?} (--events)"))?;
        log = Some(NonBlockingWriter::new(fd));
    }
    let mut event_log = EventLog::new(log, paths.verbose);
    event_log.observer.clone_from(&paths.observer);
    Ok(event_log)
}

/// Copies one of the caller's descriptors, if it can be written to.
fn duplicate_for_writing(descriptors: &Descriptors, number: RawFd) -> io::Result<OwnedFd> {
    let Some(fd) = descriptors.get(number) else {
        return Err(io::Error::other(format!("descriptor {number} is not open")));
    };
    if fs::fcntl_getfl(fd)? & OFlags::RWMODE == OFlags::RDONLY {
        let reason = format!("descriptor {number} is open only for reading");
        return Err(io::Error::other(reason));
    }
    Ok(fcntl_dupfd_cloexec(fd, 3)?)
}

fn open_for_appending(path: &Path) -> io::Result<OwnedFd> {
    let flags =
        OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let open = |access| fs::open(path, flags | access, Mode::from_raw_mode(0o666));
    match open(OFlags::WRONLY) {
        // A FIFO that has no reader yet can be opened only by being a reader too.
        Err(Errno::NXIO) => Ok(open(OFlags::RDWR)?),
        opened => Ok(opened?),
    }
}
