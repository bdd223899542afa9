//! Writes the files through which a workload talks to its test.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

/// How often a workload checks for the file that allows it to continue.
pub const GATE_POLL: Duration = Duration::from_millis(2);

/// The readiness marker and the log of one workload.
#[derive(Clone)]
pub struct Record {
    stem: PathBuf,
}

impl Record {
    /// Names both files after `stem`, which is their path without the extension.
    pub fn new(stem: PathBuf) -> Self {
        Self { stem }
    }

    /// Tells the test that the workload can be signalled.
    pub fn mark_ready(&self) -> io::Result<()> {
        File::create(self.stem.with_extension("ready")).map(drop)
    }

    /// Appends one line in one write, so that a KILL cannot leave half of it.
    pub fn log(&self, line: impl Display) -> io::Result<()> {
        let mut log = File::options()
            .create(true)
            .append(true)
            .open(self.stem.with_extension("log"))?;
        log.write_all(format!("{line}\n").as_bytes())
    }
}
