//! Entrypoints that mishandle a stop, or make it come at the worst moment.

use std::ffi::OsString;
use std::process::Command;
use std::{io, thread};

use crate::record::{GATE_POLL, Record};
use crate::sys::{self, Blocked};

/// Stand in front of a command, as an init does
#[derive(clap::Args)]
pub struct Init {
    manner: Manner,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Clone, clap::ValueEnum)]
enum Manner {
    /// Start the command, and drop every TERM
    Deaf,
    /// Start the command, and exit 0 on TERM without telling it
    Deserter,
    /// Become ready, wait for TERM, and then become the command with that TERM still pending
    Late,
}

impl Init {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let term = Blocked::new([libc::SIGTERM]);
        let start = || {
            Command::new(&self.command[0])
                .args(&self.command[1..])
                .spawn()
        };
        match self.manner {
            Manner::Deaf => start()?
                .wait()
                .map(|status| status.code().unwrap_or(libc::EXIT_FAILURE)),
            Manner::Deserter => {
                start()?;
                term.wait();
                Ok(0)
            }
            Manner::Late => {
                record.mark_ready()?;
                while !sys::is_pending(libc::SIGTERM) {
                    thread::sleep(GATE_POLL);
                }
                Err(sys::exec(self.command))
            }
        }
    }
}
