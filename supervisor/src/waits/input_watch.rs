//! Notices a tree that has done nothing for a while but wait for input.
//!
//! A thread cannot begin to wait for something else without running, which the kernel counts. So
//! the watch only samples those counts, and examines the tree once they have stood still.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use procfs::FromRead;
use procfs::process::Status;

use super::{analysis, reading};
use crate::tree::Tree;

/// The counts are sampled this often in each timeout, which is thus overrun by as much at most.
const SAMPLES_PER_TIMEOUT: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A sample or an examination keeps the supervisor from its other work this long at most.
const TIME_PER_TURN: Duration = Duration::from_millis(50);

pub(crate) struct InputWatch {
    timeout: Duration,
    next_sample: Instant,
    /// This is `None` while the tree is busy.
    stillness: Option<Stillness>,
}

struct Stillness {
    /// A digest of the tree's threads and of how often each has run.
    counts: u64,
    /// The tree is to be examined then. This is cleared once it is known to wait for more than input.
    examine_at: Option<Instant>,
}

impl InputWatch {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            next_sample: Instant::now() + SHORTEST_PAUSE,
            stillness: None,
        }
    }

    pub(crate) fn wake_at(&self) -> Instant {
        self.next_sample
    }

    /// Samples the tree if that is due, and returns whether the timeout has run out.
    pub(crate) fn has_expired(&mut self) -> bool {
        let started = Instant::now();
        if started < self.next_sample {
            return false;
        }
        let tree = Tree::own();
        let counts = count_runs(&tree, started + TIME_PER_TURN);
        let has_expired = match (counts, &mut self.stillness) {
            (Some(counts), Some(stillness)) if stillness.counts == counts => {
                stillness.examine_at.is_some_and(|at| at <= started) && stillness.examine(&tree)
            }
            _ => {
                let examine_at = Some(Instant::now() + self.timeout);
                self.stillness = counts.map(|counts| Stillness { counts, examine_at });
                false
            }
        };
        let pause = (self.timeout / SAMPLES_PER_TIMEOUT).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // A large tree is sampled less often, so that the watch takes little of a processor.
        self.next_sample = Instant::now() + pause.max(started.elapsed() * 10);
        has_expired
    }
}

impl Stillness {
    fn examine(&mut self, tree: &Tree) -> bool {
        let started = Instant::now();
        let snapshot = reading::take_snapshot(tree, TIME_PER_TURN);
        // A snapshot that ran out of time may lack what would show the wait, so it is taken again.
        if started.elapsed() < TIME_PER_TURN / 2 {
            self.examine_at = None;
        }
        analysis::waits_only_for_input(&snapshot)
    }
}

/// Returns a digest of how often each thread has run, or `None` if one is running or time is up.
fn count_runs(tree: &Tree, deadline: Instant) -> Option<u64> {
    let mut digest = DefaultHasher::new();
    let walk = tree.walk_newest_first(|handle| {
        for thread in handle.thread_ids() {
            let text = handle.read(&format!("task/{thread}/status"));
            match Status::from_read(text.unwrap_or_default().as_bytes()) {
                Ok(status) if !status.state.starts_with('R') && Instant::now() < deadline => {
                    (thread, status.voluntary_ctxt_switches).hash(&mut digest);
                }
                _ => return ControlFlow::Break(()),
            }
        }
        ControlFlow::Continue(())
    });
    walk.is_continue().then(|| digest.finish())
}
