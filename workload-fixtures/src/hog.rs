//! Implements a workload that allocates memory and keeps it.

use std::hint::{black_box, spin_loop};
use std::{io, thread};

use crate::record::Record;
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
}

impl Hog {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        let _memory = black_box(vec![1_u8; self.mib << 20]);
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

/// Blocks until the process is killed.
pub fn idle() -> ! {
    loop {
        thread::park();
    }
}
