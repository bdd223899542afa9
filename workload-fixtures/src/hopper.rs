//! Implements a workload that keeps changing its PID, so that a scan of `/proc` is always stale.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::setsid;

use crate::record::Record;
use crate::sys;

/// Ignore TERM and keep moving to a new PID and session; log "escaped" if nothing ends that
#[derive(clap::Args)]
pub struct Hop {
    /// Give up after this long
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Give up after this many moves, each of which leaves a zombie if nobody reaps
    #[arg(long, default_value_t = 20_000)]
    hops: u32,
}

impl Hop {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        sys::ignore(libc::SIGTERM);
        record.mark_ready()?;
        let end = Instant::now() + Duration::from_secs(self.seconds);
        for _ in 0..self.hops {
            if Instant::now() >= end {
                break;
            }
            if sys::fork()?.is_parent() {
                return Ok(0);
            }
            setsid()?;
        }
        record.log("escaped")?;
        Ok(0)
    }
}
