//! Implements callers that start a command in ways that a shell cannot.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread;

use rustix::process::setpgid;

use crate::record::{GATE_POLL, Record};
use crate::sys::{self, Blocked};

/// Start a command from a thread that then ends; be ready after that, and wait for the command
#[derive(clap::Args)]
pub struct Call {
    /// Keep the thread alive until this file exists
    #[arg(long)]
    thread_until: PathBuf,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Call {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let spawner = thread::spawn(move || -> io::Result<Child> {
            let child = Command::new(&self.command[0])
                .args(&self.command[1..])
                .spawn()?;
            while !self.thread_until.exists() {
                thread::sleep(GATE_POLL);
            }
            Ok(child)
        });
        let mut child = spawner.join().expect("the thread does not panic")?;
        record.mark_ready()?;
        Ok(child.wait()?.code().unwrap_or(libc::EXIT_FAILURE))
    }
}

/// Change what a command inherits, and become that command
#[derive(clap::Args)]
pub struct Exec {
    /// Signal numbers to block
    #[arg(long, value_delimiter = ',')]
    block: Vec<i32>,
    /// Signal numbers to ignore
    #[arg(long, value_delimiter = ',')]
    ignore: Vec<i32>,
    /// Lead a new process group
    #[arg(long)]
    new_group: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Exec {
    pub fn run(self) -> io::Result<i32> {
        if self.new_group {
            setpgid(None, None)?;
        }
        Blocked::new(self.block);
        for signal in self.ignore {
            sys::ignore(signal);
        }
        Err(sys::exec(self.command))
    }
}
