//! Pauses the watchdog after a costly sample, but only while the machine's memory does not grow.
//!
//! A sample of a large, busy tree earns a pause in which one process could fill a gigabyte. The
//! machine's total is cheap to read, and the tree can seldom grow unless that does.

use std::time::{Duration, Instant};

use procfs::{Current, Meminfo};

/// However close the tree is to its limit, a pause allows for growth by this fraction of it.
const STEPS_PER_LIMIT: u64 = 16;

pub(super) struct SamplePause {
    until: Instant,
    allowed_growth: u64,
    /// Growth is counted from the lowest reading, so that memory freed elsewhere hides little.
    lowest_bytes: u64,
}

impl SamplePause {
    /// `headroom` is how far the last sample found the tree to be below `limit`.
    pub(super) fn begin(length: Duration, headroom: u64, limit: u64) -> Self {
        Self {
            until: Instant::now() + length,
            // The other half is for what the tree gained during the sample.
            allowed_growth: (headroom / 2).max(limit / STEPS_PER_LIMIT),
            lowest_bytes: machine_bytes(),
        }
    }

    pub(super) fn is_over(&mut self) -> bool {
        if Instant::now() >= self.until {
            return true;
        }
        let bytes = machine_bytes();
        self.lowest_bytes = self.lowest_bytes.min(bytes);
        bytes - self.lowest_bytes > self.allowed_growth
    }
}

/// Returns the anonymous and shared memory of all processes, or 0 if `/proc` does not tell.
fn machine_bytes() -> u64 {
    match Meminfo::current() {
        Ok(info) => info.anon_pages.unwrap_or(0) + info.shmem.unwrap_or(0),
        Err(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    const MIB: u64 = 1 << 20;
    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn growth_ends_a_rest_only_if_it_could_matter() {
        let mut near_limit = SamplePause::begin(HOUR, 8 * MIB, 16 * MIB);
        let mut far_from_limit = SamplePause::begin(HOUR, u64::MAX, u64::MAX);
        let mut blocks = Vec::new();
        // Other processes may be freeing memory meanwhile, so the amount is not fixed.
        while !near_limit.is_over() {
            assert!(blocks.len() < 512, "the growth went unnoticed");
            blocks.push(black_box(vec![1_u8; MIB as usize]));
        }
        assert!(!far_from_limit.is_over());
    }

    #[test]
    fn a_rest_ends_in_time_without_growth() {
        assert!(SamplePause::begin(Duration::ZERO, u64::MAX, u64::MAX).is_over());
    }
}
