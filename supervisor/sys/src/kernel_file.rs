//! Reads and writes the small files of `/proc` and of cgroups, and names open files through `/proc`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags, openat};

/// Sets a value with a single `write`, since these files take a value whole or not at all.
pub fn write(folder: impl AsFd, name: &str, text: &str) -> rustix::io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let file = openat(folder, name, flags, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

/// Returns the whole text of a file. Text that is not UTF-8 is an error that has no errno.
pub fn read(folder: impl AsFd, name: &str) -> io::Result<String> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = openat(folder, name, flags, Mode::empty())?;
    io::read_to_string(File::from(file))
}

/// Returns the words of a file, such as the PIDs in `cgroup.procs`.
pub fn words(folder: impl AsFd, name: &str) -> io::Result<Vec<String>> {
    let text = read(folder, name)?;
    Ok(text.split_whitespace().map(String::from).collect())
}

/// Returns a path that leads to this open file, even if the file has been moved or removed.
pub fn proc_fd_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}
