//! Implements a fork storm with its own ceiling, so that it is harmless where no limit applies.

use std::time::Duration;
use std::{io, thread};

use crate::hog::idle;
use crate::record::Record;
use crate::sys;

const CEILING: usize = 200;
const RETRY: Duration = Duration::from_millis(50);

/// Ignore TERM and fork until that is refused; log the number of processes, then take every place
/// that comes free
#[derive(clap::Args)]
pub struct Storm {}

impl Storm {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        await_end_of_placeholder();
        sys::ignore(libc::SIGTERM);
        let mut processes = 1;
        while processes < CEILING && fork_idle_child().is_ok() {
            processes += 1;
        }
        record.log(processes)?;
        record.mark_ready()?;
        while processes < CEILING {
            if fork_idle_child().is_ok() {
                processes += 1;
            }
            thread::sleep(RETRY);
        }
        idle()
    }
}

/// Forks a child that only waits to be killed. Only the parent returns.
fn fork_idle_child() -> io::Result<()> {
    if sys::fork()?.is_child() {
        idle();
    }
    Ok(())
}

/// The supervisor makes our group with a process of its own, and reaps that once we are running.
/// Until then it counts toward `RLIMIT_NPROC`.
fn await_end_of_placeholder() {
    let name_of_leader = format!("/proc/{}/comm", nix::unistd::getpgrp());
    while std::fs::read(&name_of_leader).is_ok_and(|name| name == b"boundary-super\n") {
        std::thread::yield_now();
    }
}
