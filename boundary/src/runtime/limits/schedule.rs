//! Decides when the next sample is due, from how soon the tree could reach a limit.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// This replaces the shortest pause while the kernel would tell us that the tree has begun to run.
const PAUSE_WITH_ALARMS: Duration = Duration::from_millis(80);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a piece of work is this many times its cost, so that it takes a tenth of a core.
const PAUSE_FACTOR: u32 = 9;
/// No core fills memory faster than this, even with huge pages.
const BYTES_PER_CORE_SECOND: f64 = 16e9;

/// Returns the CPU time that a tree needs at the least to fill this much memory.
pub(super) fn cpu_time_to_fill(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / BYTES_PER_CORE_SECOND)
}

/// Returns how long to wait before repeating work that took this much CPU time.
pub(super) fn pause_after(cost: Duration) -> Duration {
    (cost * PAUSE_FACTOR).min(LONGEST_PAUSE)
}

/// Returns the time of the next sample, which is not needed before `safe_pause` has passed.
///
/// The time is rounded down to a grid that all boundaries on the machine share. They then wake on
/// the same interrupt, which halves the cost of waking.
pub(super) fn next_sample(safe_pause: Duration, has_alarms: bool) -> Instant {
    let step = if has_alarms {
        PAUSE_WITH_ALARMS
    } else {
        SHORTEST_PAUSE
    };
    let pause = safe_pause.clamp(step, LONGEST_PAUSE);
    let past_grid = (read(ClockId::Monotonic) + pause).as_nanos() % step.as_nanos();
    Instant::now() + pause - Duration::from_nanos(past_grid as u64)
}

/// Measures our own CPU time. Wall time would make a busy machine lengthen every pause.
pub(super) struct CpuStopwatch(Duration);

impl CpuStopwatch {
    pub(super) fn start() -> Self {
        Self(read(ClockId::ThreadCPUTime))
    }

    pub(super) fn elapsed(&self) -> Duration {
        read(ClockId::ThreadCPUTime).saturating_sub(self.0)
    }
}

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}
