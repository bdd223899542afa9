//! Names the entries of a state folder, and reads entries through a folder's descriptor.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use boundary_report::Report;
use boundary_sys::path;
use rustix::fs::{self, Mode, OFlags};

pub(crate) const STOP: &str = "stop";
pub(crate) const EVENTS: &str = "events.jsonl";
pub(super) const REPORT: &str = "report.json";
pub(super) const PREVIOUS_EVENTS: &str = "events.previous.jsonl";
pub(super) const PREVIOUS_REPORT: &str = "report.previous.json";
pub(crate) const LOCK: &str = "lock";
pub(super) const CONTROL: &str = "control";
pub(super) const NETWORK: &str = "network.socket";
pub(super) const WORKSPACE: &str = "workspace.link";
pub(super) const JOBS: &str = "jobs";

/// Lists the names in a folder, or none if it cannot be read.
pub(super) fn names_in(folder: &OwnedFd) -> Vec<String> {
    let mut names = Vec::new();
    for name in path::names_in(folder).unwrap_or_default() {
        names.push(name.to_string_lossy().into_owned());
    }
    names
}

/// Opens an entry for reading. A command may have replaced the entry, so this neither follows a
/// symbolic link nor blocks on a FIFO.
pub(super) fn open_in(folder: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    Ok(fs::openat(folder, name, flags, Mode::empty())?.into())
}

fn read_in(folder: &OwnedFd, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_in(folder, name)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the report in an entry, or `None` if the entry is missing or is not a report.
pub(super) fn read_report_in(folder: &OwnedFd, name: &str) -> Option<Report> {
    let json = read_in(folder, name).ok()?;
    serde_json::from_slice(&json).ok()
}
