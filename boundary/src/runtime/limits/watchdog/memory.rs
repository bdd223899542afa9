//! Decides whether the tree exceeds its memory, with as few costly measurements as will do.
//!
//! Resident sizes are cheap, but count a shared page once for each process. Shares divide it among
//! them, but take long to measure. So shares are measured only if the resident sizes add up to more
//! than the limit, and are estimated from the growth of those in between.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::member::Member;
use crate::runtime::limits::schedule::{CpuStopwatch, pause_after};

/// This is how often a long measurement looks at the process that is most likely to be growing.
const RECHECK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) enum MemoryUse {
    Exceeded,
    /// The tree can grow by at least this many bytes.
    Within {
        headroom: u64,
    },
}

#[derive(Default)]
pub(super) struct MemoryMeter {
    /// The last measurement ended at this time, and took this much CPU time.
    last_measurement: Option<(Instant, Duration)>,
    /// A process that exits leaves its share to others, which need not run for that.
    measured_count: usize,
}

impl MemoryMeter {
    /// `unmapped` is the size of the shared memory that was found other than through mappings.
    pub(super) fn compare(
        &mut self,
        members: &mut [Member],
        unmapped: u64,
        limit: u64,
    ) -> MemoryUse {
        let mut members: Vec<_> = members
            .iter_mut()
            .filter(|member| !member.is_ours)
            .collect();
        let mut at_most = unmapped;
        for member in &members {
            // The pages within one process are all different, so this needs no measurement.
            if member.resident.anonymous + unmapped > limit {
                return MemoryUse::Exceeded;
            }
            at_most += member.resident.total();
        }
        if let Some(headroom) = limit.checked_sub(at_most) {
            return MemoryUse::Within { headroom };
        }

        if self.is_measurement_due(&members, unmapped, limit) {
            let stopwatch = CpuStopwatch::start();
            // Shares are not read at one instant, and grow as other sharers exit. A second reading
            // must therefore confirm an excess.
            let is_exceeded = (0..2).all(|_| measure_excess(&mut members, unmapped, limit));
            self.last_measurement = Some((Instant::now(), stopwatch.elapsed()));
            self.measured_count = members.len();
            if is_exceeded {
                return MemoryUse::Exceeded;
            }
        }
        MemoryUse::Within { headroom: 0 }
    }

    fn is_measurement_due(&self, members: &[&mut Member], unmapped: u64, limit: u64) -> bool {
        let Some((ended, cost)) = self.last_measurement else {
            return true;
        };
        let mut estimate = Total::new(unmapped);
        let mut has_changed = members.len() != self.measured_count;
        for member in members {
            estimate.add(member.estimated_share(), member.share.shared_memory);
            has_changed |= !member.share.is_current;
        }
        if estimate.bytes() > limit {
            return ended.elapsed() >= cost;
        }
        // The estimate misses a shared page that is copied when it is written to.
        has_changed && ended.elapsed() >= pause_after(cost)
    }
}

/// Measures the members until they are known to exceed the limit, and returns whether they do.
fn measure_excess(members: &mut [&mut Member], unmapped: u64, limit: u64) -> bool {
    // The total starts from what is known for certain, and the least certain members come first.
    // A large process therefore settles the question before a crowd of idle ones is read.
    members.sort_by_key(|member| {
        Reverse(member.resident.total().saturating_sub(member.share.private))
    });
    let mut total = Total::new(unmapped);
    for member in members.iter() {
        total.add(member.share.private, 0);
    }
    let mut last_recheck = Instant::now();
    for index in 0..members.len() {
        let member = &mut members[index];
        total.mapped -= member.share.private;
        member.measure_share();
        total.add(member.share.bytes, member.share.shared_memory);
        if total.bytes() > limit {
            return true;
        }
        if last_recheck.elapsed() >= RECHECK_INTERVAL {
            if total.bytes() + members[0].anonymous_growth() > limit {
                return true;
            }
            last_recheck = Instant::now();
        }
    }
    false
}

/// Adds up the memory of a tree.
struct Total {
    mapped: u64,
    /// This much of `mapped` is shared memory.
    mapped_shared: u64,
    unmapped: u64,
}

impl Total {
    fn new(unmapped: u64) -> Self {
        Self {
            mapped: 0,
            mapped_shared: 0,
            unmapped,
        }
    }

    fn add(&mut self, bytes: u64, shared_memory: u64) {
        self.mapped += bytes;
        self.mapped_shared += shared_memory;
    }

    /// The two figures for shared memory may describe the same pages, so only the larger counts.
    fn bytes(&self) -> u64 {
        self.mapped + self.unmapped.saturating_sub(self.mapped_shared)
    }
}
