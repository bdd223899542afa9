//! Implements a workload that allocates memory and keeps it.

use std::fs::{self, File};
use std::hint::{black_box, spin_loop};
use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::time::{ClockId, clock_gettime};

use crate::record::{GATE_POLL, Record};
use crate::sys;

/// Touch some memory, and keep it until killed
#[derive(clap::Args)]
pub struct Hog {
    /// The memory to touch, in MiB
    #[arg(long)]
    mib: usize,
    /// Then start children that use the same pages: some by `fork`, and one in the manner of
    /// `vfork`
    #[arg(long)]
    share: bool,
    /// Keep a processor busy meanwhile
    #[arg(long)]
    spin: bool,
    /// Spend this much CPU time on each MiB, so that the pace does not depend on the machine
    #[arg(long, default_value_t = 0)]
    cpu_ms_per_mib: u64,
    /// Write the memory to a memfd, and never map it
    #[arg(long)]
    memfd: bool,
    /// Do all this in a second thread, once the main thread has exited
    #[arg(long)]
    without_main_thread: bool,
}

impl Hog {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        if !self.without_main_thread {
            return self.hold_memory(record);
        }
        let record = record.clone();
        thread::spawn(move || {
            while !has_main_thread_exited() {
                thread::sleep(GATE_POLL);
            }
            self.hold_memory(&record).expect("hold the memory");
        });
        sys::exit_thread()
    }

    fn hold_memory(self, record: &Record) -> io::Result<i32> {
        let mut memfd = None;
        if self.memfd {
            memfd = Some(File::from(memfd_create("hog", MemfdFlags::empty())?));
        }
        let mut blocks = Vec::new();
        for _ in 0..self.mib {
            let due = cpu_time() + Duration::from_millis(self.cpu_ms_per_mib);
            let block = black_box(vec![1_u8; 1 << 20]);
            match &mut memfd {
                Some(memfd) => memfd.write_all(&block)?,
                None => blocks.push(block),
            }
            while cpu_time() < due {}
        }
        if self.share {
            sys::start_child_sharing_memory()?;
            for _ in 0..2 {
                if sys::fork()?.is_child() {
                    idle();
                }
            }
        }
        record.mark_ready()?;
        loop {
            if self.spin {
                spin_loop()
            } else {
                thread::park()
            }
        }
    }
}

fn has_main_thread_exited() -> bool {
    fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("State:\tZ"))
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// Blocks until the process is killed.
pub fn idle() -> ! {
    loop {
        thread::park();
    }
}
