//! Writes a job's output to disk. Two files take turns, so that the size is bounded and the latest
//! output is always there.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, Mode, OFlags};

/// Each of the two files holds at most this many bytes.
pub(crate) const FILE_LIMIT: usize = 1024 * 1024;

/// Returns the names of the older file and of the newer.
pub fn file_names(job: u64) -> [String; 2] {
    [format!("{job}.log.1"), format!("{job}.log")]
}

/// Returns the name of the FIFO whose bytes are typed on a job's terminal.
pub fn input_name(job: u64) -> String {
    format!("{job}.input")
}

/// Creates that FIFO. The result is open for writing too, so the input never ends.
pub(crate) fn create_input(folder: &OwnedFd, job: u64) -> Result<OwnedFd, StepError> {
    const STEP: &str = "create the job's input in the state folder";
    let name = input_name(job);
    // A boundary that was killed may have left one, for a job that never got a log.
    let _ = fs::unlinkat(folder, &name, fs::AtFlags::empty());
    fs::mkfifoat(folder, &name, Mode::RUSR | Mode::WUSR).step(STEP)?;
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(folder, name, flags, Mode::empty()).step(STEP)
}

pub(crate) struct JobLog {
    folder: OwnedFd,
    job: u64,
    file: File,
    size: usize,
}

impl JobLog {
    pub(crate) fn create(folder: OwnedFd, job: u64) -> Result<Self, StepError> {
        let file = create_newer(&folder, job)?;
        Ok(Self {
            folder,
            job,
            file,
            size: 0,
        })
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), StepError> {
        if self.size + bytes.len() > FILE_LIMIT {
            let [older, newer] = file_names(self.job);
            fs::renameat(&self.folder, newer, &self.folder, older).step("rotate the job's log")?;
            self.file = create_newer(&self.folder, self.job)?;
            self.size = 0;
        }
        self.size += bytes.len();
        self.file
            .write_all(bytes)
            .step("write the job's log in the state folder")
    }
}

fn create_newer(folder: &OwnedFd, job: u64) -> Result<File, StepError> {
    let [_, newer] = file_names(job);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(folder, newer, flags, Mode::RUSR | Mode::WUSR)
        .map(File::from)
        .step("create the job's log in the state folder")
}
