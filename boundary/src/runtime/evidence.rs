//! Opens the report and the event log, so that a bad path is refused before anything starts.

use std::os::fd::{OwnedFd, RawFd};
use std::path::Path;

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::writer::NonBlockingWriter;
use boundary_sys::error::Step;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};

use crate::error::Result;
use crate::spec::EvidencePaths;

impl EvidencePaths {
    pub fn open_report(&self, descriptors: &Descriptors) -> Result<Option<ReportSink>> {
        let Some(path) = &self.report else {
            return Ok(None);
        };
        let sink = match descriptor_named_by(path) {
            Some(number) => writable_copy(descriptors, number)
                .map(|fd| ReportSink::Stream(NonBlockingWriter::new(fd))),
            None => ReportSink::open(path),
        };
        Ok(Some(sink.step_with(|| {
            format!("write the report to {path:?} (--report)")
        })?))
    }

    pub fn open_event_log(&self, descriptors: &Descriptors) -> Result<EventLog> {
        let open = |path: &Path| {
            let fd = descriptor_named_by(path)
                .map_or_else(|| append_to(path), |fd| writable_copy(descriptors, fd));
            fd.map(NonBlockingWriter::new)
                .step_with(|| format!("write events to {path:?} (--events)"))
        };
        let mut event_log = EventLog::new(
            Vec::from_iter(self.events.as_deref().map(open).transpose()?),
            self.verbose,
        );
        event_log.observer.clone_from(&self.observer);
        Ok(event_log)
    }
}

/// Such a path is not opened: that fails for a socket, and would rewind a file.
pub fn descriptor_named_by(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        path => path
            .strip_prefix("/dev/fd/")
            .or_else(|| path.strip_prefix("/proc/self/fd/"))?
            .parse()
            .ok(),
    }
}

fn writable_copy(descriptors: &Descriptors, number: RawFd) -> io::Result<OwnedFd> {
    let fd = descriptors.get(number).ok_or(Errno::BADF)?;
    if fs::fcntl_getfl(fd)? & OFlags::RWMODE == OFlags::RDONLY {
        return Err(Errno::BADF);
    }
    io::fcntl_dupfd_cloexec(fd, 3)
}

fn append_to(path: &Path) -> io::Result<OwnedFd> {
    let flags =
        OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let open = |access| fs::open(path, flags | access, Mode::from_raw_mode(0o666));
    // A FIFO whose reader is yet to come can only be opened by being a reader too.
    open(OFlags::WRONLY).or_else(|errno| {
        if errno == Errno::NXIO {
            open(OFlags::RDWR)
        } else {
            Err(errno)
        }
    })
}
