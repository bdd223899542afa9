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
/// An examination that ran out of time is repeated after this.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct InputWatch {
    timeout: Duration,
    next_turn: Instant,
    /// This is `None` until the tree has first been seen at rest.
    stillness: Option<Stillness>,
}

struct Stillness {
    /// A digest of the tree's threads and of how often each has run.
    counts: u64,
    verdict: Verdict,
}

/// What a tree that stands still is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// The tree is to be examined at this time.
    DueAt(Instant),
    OnlyInput,
    SomethingElse,
}

impl InputWatch {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            next_turn: Instant::now() + SHORTEST_PAUSE,
            stillness: None,
        }
    }

    pub(crate) fn wake_at(&self) -> Instant {
        self.next_turn
    }

    /// Samples or examines the tree if that is due, and returns whether the timeout has run out.
    /// It returns before `other_work`, so that it does not make a deadline late.
    pub(crate) fn has_expired(&mut self, other_work: Option<Instant>) -> bool {
        let started = Instant::now();
        if started < self.next_turn {
            return false;
        }
        let mut deadline = started + TIME_PER_TURN;
        if let Some(other_work) = other_work {
            deadline = deadline.min(other_work);
        }

        if let Some(stillness) = &mut self.stillness
            && matches!(stillness.verdict, Verdict::DueAt(due) if due <= started)
        {
            let time = deadline.saturating_duration_since(started);
            stillness.verdict =
                examine(time).unwrap_or(Verdict::DueAt(Instant::now() + RETRY_PAUSE));
            // A sample follows at once, and shows whether the tree has moved meanwhile.
            return false;
        }
        let verdict = self.sample(deadline);
        self.schedule_turn(started.elapsed());
        verdict == Some(Verdict::OnlyInput)
    }

    /// Returns the verdict on the tree, unless the tree has moved since the last sample.
    fn sample(&mut self, deadline: Instant) -> Option<Verdict> {
        // A sample that fails changes nothing, since the next shows whether a thread has run.
        let counts = count_runs(deadline)?;
        if let Some(stillness) = &self.stillness
            && stillness.counts == counts
        {
            return Some(stillness.verdict);
        }
        let verdict = Verdict::DueAt(Instant::now() + self.timeout);
        self.stillness = Some(Stillness { counts, verdict });
        None
    }

    fn schedule_turn(&mut self, cost_of_sample: Duration) {
        let pause = (self.timeout / SAMPLES_PER_TIMEOUT).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // A large tree is sampled less often, so that the watch takes little of a processor.
        self.next_turn = Instant::now() + pause.max(cost_of_sample * 10);
        if let Some(stillness) = &self.stillness
            && let Verdict::DueAt(due) = stillness.verdict
        {
            self.next_turn = self.next_turn.min(due);
        }
    }
}

/// Returns `None` if time ran out before all that could show a wait for input was read.
fn examine(time: Duration) -> Option<Verdict> {
    let started = Instant::now();
    let snapshot = reading::take_snapshot(&Tree::own(), time);
    if analysis::waits_only_for_input(&snapshot) {
        Some(Verdict::OnlyInput)
    } else if started.elapsed() < time / 2 {
        Some(Verdict::SomethingElse)
    } else {
        None
    }
}

/// Returns a digest of how often each thread has run, or `None` if one is running or time is up.
fn count_runs(deadline: Instant) -> Option<u64> {
    let mut digest = DefaultHasher::new();
    let has_seen_all = Tree::own().walk_newest_first(deadline, |handle| {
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
    has_seen_all.then(|| digest.finish())
}
