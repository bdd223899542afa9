//! Counts how often a tree reaches `--pids`, where no cgroup counts the refused forks.
//!
//! A filter could show us each fork, but a signal would then make one fail now and then. So this
//! samples the tree instead, and can miss a peak that is over within a few milliseconds.

use std::time::{Duration, Instant};

use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, ProcessHandle};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// The pause after a sample is this many times its length, so the watch takes little of a processor.
const PAUSE_FACTOR: u32 = 20;

pub(super) struct PidsWatch {
    limit: u64,
    /// All the commands of the boundary share the limit.
    tree: Tree,
    pub(super) next_sample: Instant,
    is_at_limit: bool,
    pub(super) times_reached: u64,
}

impl PidsWatch {
    /// A supervisor calls this.
    pub(super) fn new(limit: u64) -> Self {
        let supervisor = proc::own_pid().and_then(ProcessHandle::open);
        Self {
            limit,
            tree: Tree::below(supervisor.map(|handle| handle.process.parent)),
            next_sample: Instant::now(),
            is_at_limit: false,
            times_reached: 0,
        }
    }

    pub(super) fn sample(&mut self) {
        let started = Instant::now();
        // The count includes the supervisor, which the limit leaves out.
        let is_at_limit = self.tree.count_threads() > self.limit;
        if is_at_limit && !self.is_at_limit {
            self.times_reached += 1;
        }
        self.is_at_limit = is_at_limit;
        self.next_sample = Instant::now() + SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
    }
}
