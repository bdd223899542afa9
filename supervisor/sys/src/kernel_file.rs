//! The small files through which `/proc` and cgroups are read and set.

use std::fs::File;
use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{self, Errno};

/// They take a value in one write or not at all.
pub fn write(folder: impl AsFd, name: &str, text: &str) -> io::Result<()> {
    io::write(
        openat(
            folder,
            name,
            OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?,
        text.as_bytes(),
    )
    .map(drop)
}

pub fn read(folder: impl AsFd, name: &str) -> io::Result<String> {
    let file = File::from(openat(
        folder,
        name,
        OFlags::RDONLY | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    std::io::read_to_string(file).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

pub fn words(folder: impl AsFd, name: &str) -> io::Result<Vec<String>> {
    Ok(read(folder, name)?
        .split_whitespace()
        .map(String::from)
        .collect())
}
