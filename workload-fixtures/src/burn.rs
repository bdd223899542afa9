//! Implements a workload that uses a known amount of memory and processor time.

use std::hint::black_box;
use std::io;

use rustix::time::{ClockId, clock_gettime};

use crate::record::Record;

/// Touch some memory, use some processor time, and exit
#[derive(clap::Args)]
pub struct Burn {
    /// The memory to touch, in MiB
    #[arg(long, default_value_t = 0)]
    mib: usize,
    /// The processor time to use, in milliseconds
    #[arg(long, default_value_t = 0)]
    cpu_ms: i64,
}

impl Burn {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let _memory = black_box(vec![1_u8; self.mib << 20]);
        record.mark_ready()?;
        while cpu_ms() < self.cpu_ms {}
        record.log("finished")?;
        Ok(0)
    }
}

fn cpu_ms() -> i64 {
    let used = clock_gettime(ClockId::ProcessCPUTime);
    used.tv_sec * 1000 + used.tv_nsec / 1_000_000
}
