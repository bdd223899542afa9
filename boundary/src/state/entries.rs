//! The names in a state folder, and reading them.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{self, Dir, Mode, OFlags};

pub const STOP: &str = "stop";
pub const EVENTS: &str = "events.jsonl";
pub const REPORT: &str = "report.json";
pub const PREVIOUS_EVENTS: &str = "events.previous.jsonl";
pub const PREVIOUS_REPORT: &str = "report.previous.json";
pub const LOCK: &str = "lock";
pub const CONTROL: &str = "control";
pub const JOBS: &str = "jobs";

pub fn names_in(folder: &OwnedFd) -> Vec<String> {
    let entries = Dir::read_from(folder)
        .into_iter()
        .flatten()
        .map_while(std::result::Result::ok);
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    names.filter(|name| name != "." && name != "..").collect()
}

pub fn open_in(folder: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    Ok(fs::openat(folder, name, flags, Mode::empty())?.into())
}

pub fn read_in(folder: &OwnedFd, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_in(folder, name)?
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}
