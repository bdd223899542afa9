//! Takes a state folder for a new boundary.

use std::os::fd::OwnedFd;

use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::writer::NonBlockingWriter;
use boundary_sys::error::Step;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::net::SocketType;

use super::entries::{
    CONTROL, EVENTS, JOBS, LOCK, NETWORK, PREVIOUS_EVENTS, PREVIOUS_REPORT, REPORT, STOP,
};
use super::folder::StateFolder;
use super::jobs::JobFiles;
use super::{control_socket, validation};
use crate::error::{Result, refuse};

const CREATE_NEW: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL);

/// Holds what a live boundary keeps open in its state folder.
pub(crate) struct StateLease {
    /// The boundary counts as live until every copy of this descriptor is closed.
    pub(crate) lock: OwnedFd,
    pub(crate) listener: OwnedFd,
    pub(crate) jobs: JobFiles,
}

impl StateFolder {
    /// Takes the folder and makes it private. Returns the lease, the sink for the final report and
    /// the event log. The previous boundary's report and event log are kept under other names.
    pub(crate) fn acquire(&self) -> Result<(StateLease, ReportSink, NonBlockingWriter)> {
        let folder_lock = self.lock_exclusive()?;
        let stat = fs::fstat(&self.fd).step("examine the state folder")?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if let Some(reason) = validation::reason_to_refuse(&self.fd, mode) {
            refuse!(
                "{:?} {reason}; name a new or empty folder for the state",
                self.path
            );
        }
        if self.holder(&folder_lock)?.is_some() {
            refuse!(
                "a boundary is already live at {:?}; stop it first, or use another folder or name",
                self.path
            );
        }
        if validation::is_open_to_others(mode) {
            fs::fchmod(&self.fd, Mode::RWXU).step("make the state folder private")?;
        }
        let step = || format!("set up the state folder {:?}", self.path);
        Ok(self.replace_entries().step_with(step)?)
    }

    /// Replaces the previous boundary's entries with ours.
    ///
    /// The order matters. Validation recognises a state folder by its lock file or its socket, so
    /// one of them must exist at every point at which we could crash.
    fn replace_entries(&self) -> io::Result<(StateLease, ReportSink, NonBlockingWriter)> {
        // This is first, so that a start that fails does not leave the older report as its own.
        if self.rename_if_present(REPORT, PREVIOUS_REPORT).is_err() {
            self.remove_if_present(REPORT)?;
        }
        self.remove_if_present(STOP)?;
        self.remove_if_present(LOCK)?;
        let lock = self.open_entry(LOCK, CREATE_NEW)?;
        fs::flock(&lock, FlockOperation::NonBlockingLockExclusive)?;
        self.remove_if_present(CONTROL)?;
        self.remove_if_present(NETWORK)?;

        self.rename_if_present(EVENTS, PREVIOUS_EVENTS)?;
        let events = NonBlockingWriter::new(self.open_entry(EVENTS, CREATE_NEW | OFlags::APPEND)?);

        match fs::mkdirat(&self.fd, JOBS, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno),
        }
        let lease = StateLease {
            lock,
            jobs: self.jobs()?,
            listener: control_socket::listen(&self.short_path(), CONTROL, SocketType::SEQPACKET)?,
        };
        Ok((lease, self.report_sink()?, events))
    }

    /// Returns a sink that writes the report only if our lock file is still in the folder.
    fn report_sink(&self) -> io::Result<ReportSink> {
        let folder = self.open_entry(".", OFlags::PATH)?;
        Ok(ReportSink::Leased {
            sink: Box::new(ReportSink::in_folder(folder, self.path.join(REPORT))),
            lease: self.open_entry(LOCK, OFlags::PATH)?,
        })
    }

    fn remove_if_present(&self, name: &str) -> io::Result<()> {
        match fs::unlinkat(&self.fd, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            result => result,
        }
    }

    fn rename_if_present(&self, name: &str, new_name: &str) -> io::Result<()> {
        match fs::renameat(&self.fd, name, &self.fd, new_name) {
            Err(Errno::NOENT) => Ok(()),
            result => result,
        }
    }
}
