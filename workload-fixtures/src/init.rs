//! Implements entrypoints that mishandle a stop, or make it arrive at the worst moment.

use std::ffi::OsString;
use std::process::Command;
use std::{io, thread};

use crate::record::{GATE_POLL, Record};
use crate::sys::{self, Blocked};

/// Stand in front of a command, as an init does
#[derive(clap::Args)]
pub struct Init {
    #[arg(value_name = "MANNER")]
    behaviour: Behaviour,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Clone, clap::ValueEnum)]
enum Behaviour {
    /// Start the command, and drop every TERM
    #[value(name = "deaf")]
    DropsTerm,
    /// Start the command, and exit 0 on TERM without telling it
    #[value(name = "deserter")]
    ExitsEarly,
    /// Become ready, wait for TERM, and then become the command with that TERM still pending
    #[value(name = "late")]
    ExecsWithTermPending,
}

impl Init {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let term = Blocked::new([libc::SIGTERM]);
        let start = || {
            Command::new(&self.command[0])
                .args(&self.command[1..])
                .spawn()
        };
        match self.behaviour {
            Behaviour::DropsTerm => {
                let status = start()?.wait()?;
                Ok(status.code().unwrap_or(libc::EXIT_FAILURE))
            }
            Behaviour::ExitsEarly => {
                start()?;
                term.wait();
                Ok(0)
            }
            Behaviour::ExecsWithTermPending => {
                record.mark_ready()?;
                while !sys::is_pending(libc::SIGTERM) {
                    thread::sleep(GATE_POLL);
                }
                Err(sys::exec(self.command))
            }
        }
    }
}
