//! A job's output on disk: two files that take turns, so that the latest is always there and the size is bounded.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;

use rustix::fs::{self, Mode, OFlags};

use boundary_sys::error::{Step, StepError};

/// The most that each of the two files holds.
pub const FILE_LIMIT: usize = 1024 * 1024;

/// The older file and the newer.
pub fn file_names(job: u64) -> [String; 2] {
    [format!("{job}.log.1"), format!("{job}.log")]
}

pub struct JobLog {
    folder: OwnedFd,
    job: u64,
    file: File,
    size: usize,
}

impl JobLog {
    pub fn create(folder: OwnedFd, job: u64) -> Result<Self, StepError> {
        let file = create_newer(&folder, job)?;
        Ok(Self {
            folder,
            job,
            file,
            size: 0,
        })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), StepError> {
        if self.size + bytes.len() > FILE_LIMIT {
            let [older, newer] = file_names(self.job);
            fs::renameat(&self.folder, newer, &self.folder, older).step("rotate the job's log")?;
            (self.file, self.size) = (create_newer(&self.folder, self.job)?, 0);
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
