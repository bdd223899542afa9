//! Implements a service that logs its signals and shuts down as its options say.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process, setsid};

use crate::record::{GATE_POLL, Record};
use crate::sys::Blocked;

/// Log every signal as "signal N"; after the stop signal, clean up, log "finished" and exit
#[derive(clap::Args)]
pub struct App {
    /// The number of the signal that begins the clean-up
    #[arg(long, default_value_t = libc::SIGTERM)]
    stop_signal: i32,
    /// Never begin the clean-up, so that only KILL helps
    #[arg(long)]
    stubborn: bool,
    /// How long the clean-up takes
    #[arg(long, default_value_t = 0)]
    cleanup_ms: u64,
    /// Keep cleaning up until this file exists
    #[arg(long)]
    cleanup_until: Option<PathBuf>,
    /// The exit status after the clean-up
    #[arg(long, default_value_t = 0)]
    exit: i32,
    /// Move to a session of its own first
    #[arg(long)]
    new_session: bool,
    /// Stop itself with STOP once it is ready
    #[arg(long)]
    stopped: bool,
}

impl App {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let signals = Blocked::new(1..=libc::SIGRTMAX());
        let log_next = |timeout| -> io::Result<Option<i32>> {
            let Some(signal) = signals.take(timeout) else {
                return Ok(None);
            };
            record.log(format_args!("signal {signal}"))?;
            Ok(Some(signal))
        };
        if self.new_session {
            setsid()?;
        }
        record.mark_ready()?;
        if self.stopped {
            kill_process(getpid(), Signal::STOP)?;
        }

        loop {
            let signal = log_next(Duration::from_secs(3600))?;
            if signal == Some(self.stop_signal) && !self.stubborn {
                break;
            }
        }

        let end = Instant::now() + Duration::from_millis(self.cleanup_ms);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            log_next(left)?;
        }
        if let Some(gate) = &self.cleanup_until {
            while !gate.exists() {
                log_next(GATE_POLL)?;
            }
        }
        // Signals that are still pending belong in the log before its last line.
        while log_next(Duration::ZERO)?.is_some() {}
        record.log("finished")?;
        Ok(self.exit)
    }
}
