//! The file that exists from the start of a run until its changes have been recorded.
//!
//! It has a line with the start's seconds and nanoseconds, and then one with the inode number of
//! the boundary's PID namespace.

use std::fs::File;
use std::io::Write;

use boundary_sys::error::{Step, StepError};
use boundary_sys::file_clock::Timestamp;

use crate::error::Result;
use crate::files::{Tree, remove_all};

const FILE_NAME: &str = "run";
const DRAFT_NAME: &str = "run.new";

#[derive(Clone, Copy, Debug)]
pub(crate) struct RunMarker {
    pub(crate) started: Timestamp,
    pub(crate) pid_namespace: Option<u64>,
}

impl RunMarker {
    pub(crate) fn read(folder: &Tree) -> Result<Option<Self>> {
        let Some(text) = folder.read(FILE_NAME, 1024)? else {
            return Ok(None);
        };
        let text = String::from_utf8_lossy(&text);
        let mut numbers = text.split_whitespace().map(|word| word.parse().ok());
        let mut next = || numbers.next().flatten();
        // If a crash has emptied the file, any change on the host may have come during the run.
        let started = (next().unwrap_or(0), next().unwrap_or(0));
        Ok(Some(Self {
            started,
            pid_namespace: next().map(i64::cast_unsigned),
        }))
    }

    /// Returns the open file, for [`Self::add_own_pid_namespace`].
    pub(crate) fn create(folder: &Tree, started: Timestamp) -> Result<File> {
        let step = || folder.step("write", FILE_NAME.as_ref());
        remove_all(folder, DRAFT_NAME, &Default::default())?;
        let mut file = folder.create_file(DRAFT_NAME.as_ref())?;
        let line = format!("{} {}\n", started.0, started.1);
        file.write_all(line.as_bytes()).step_with(step)?;
        // An earlier run's marker must not go before this one is there.
        rustix::fs::renameat(folder, DRAFT_NAME, folder, FILE_NAME).step_with(step)?;
        Ok(file)
    }

    pub(crate) fn add_own_pid_namespace(mut file: &File) -> Result<(), StepError> {
        const STEP: &str = "note the PID namespace in the workspace";
        let inode = rustix::fs::stat("/proc/self/ns/pid").step(STEP)?.st_ino;
        file.write_all(format!("{inode}\n").as_bytes()).step(STEP)
    }

    pub(crate) fn remove(folder: &Tree) -> Result<()> {
        remove_all(folder, DRAFT_NAME, &Default::default())?;
        remove_all(folder, FILE_NAME, &Default::default())
    }
}
