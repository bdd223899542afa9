//! Implements a workload that logs the time of each step of its shutdown, so that its log can be
//! merged with an event log.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};

use crate::record::Record;
use crate::sys::Blocked;

/// Log "started", "term" for each TERM and "finished", each after its time on the monotonic clock
#[derive(clap::Args)]
pub struct TimedLog {
    /// How long the handler goes on after a TERM from outside
    #[arg(long, default_value_t = 0)]
    handler_ms: u64,
    /// Enter the handler before becoming ready, on a TERM of its own
    #[arg(long)]
    in_handler: bool,
    /// Log TERM and carry on, so that only KILL helps
    #[arg(long)]
    stubborn: bool,
}

impl TimedLog {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let term = Blocked::new([libc::SIGTERM]);
        let log = |step| {
            let now = clock_gettime(ClockId::Monotonic);
            record.log(format_args!("{}.{:09} {step}", now.tv_sec, now.tv_nsec))
        };
        log("started")?;
        if self.in_handler {
            kill_process(getpid(), Signal::TERM)?;
            term.wait();
            log("term")?;
        }
        record.mark_ready()?;
        loop {
            term.wait();
            log("term")?;
            if !self.stubborn {
                break;
            }
        }
        let end = Instant::now() + Duration::from_millis(self.handler_ms);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            if term.take(left).is_some() {
                log("term")?;
            }
        }
        log("finished")?;
        Ok(0)
    }
}
