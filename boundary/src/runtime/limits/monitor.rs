//! Decides when the tree must be stopped for its use of memory or CPU time.

use std::time::{Duration, Instant};

use boundary_report::{Cause, Enforcement, LimitsReport};
use boundary_supervisor::message::Order;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use rustix::event::PollFlags;

use super::cgroup::Cgroup;
use super::watchdog::Sample;
use crate::spec::Limits;

const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a sample is this many times the sample's duration, so that watching a large tree
/// takes about a tenth of one core.
const PAUSE_FACTOR: u32 = 9;

pub(super) struct UsageMonitor {
    /// It is `None` if the memory is unlimited or the kernel enforces the limit.
    memory_limit: Option<u64>,
    cpu_time_limit: Option<Duration>,
    /// This is true if some limit can be measured only by walking the tree in `/proc`.
    needs_watchdog: bool,
    next_sample: Option<Instant>,
    has_ordered_stop: bool,
}

/// Says which limits one sample found exceeded.
#[derive(Default)]
struct Excess {
    memory: bool,
    double_memory: bool,
    cpu_time: bool,
}

impl UsageMonitor {
    pub(super) fn new(limits: &Limits, mechanisms: LimitsReport) -> Self {
        let watches_memory = mechanisms.memory == Some(Enforcement::Watchdog);
        let watches_cpu_time = mechanisms.cpu_time == Some(Enforcement::Watchdog);
        Self {
            memory_limit: if watches_memory { limits.memory } else { None },
            cpu_time_limit: limits.cpu_time,
            needs_watchdog: watches_memory || watches_cpu_time,
            next_sample: None,
            has_ordered_stop: false,
        }
    }

    /// Schedules the first sample, unless the kernel enforces every limit by itself.
    pub(super) fn start(&mut self) {
        if self.memory_limit.is_some() || self.cpu_time_limit.is_some() {
            self.next_sample = Some(Instant::now() + MIN_SAMPLE_INTERVAL);
        }
    }

    /// Makes the poll return when a sample is due or the cgroup has a memory event.
    pub(super) fn watch<'a>(&self, cgroup: Option<&'a Cgroup>, poll: &mut Poll<'a>) {
        poll.until(self.next_sample);
        if !self.has_ordered_stop
            && let Some(cgroup) = cgroup
            && let Some(events) = cgroup.memory_events()
        {
            poll.watch(events, PollFlags::PRI);
        }
    }

    /// Returns an order to stop the first time that a limit is exceeded. It may later return an
    /// order to kill.
    pub(super) fn check(&mut self, cgroup: Option<&Cgroup>, stop_signal: Signal) -> Option<Order> {
        // This read also clears the event that woke the poll, so it happens on every call.
        let was_killed_for_memory = cgroup.is_some_and(Cgroup::has_run_out_of_memory);
        let excess = self.sample_if_due(cgroup);

        if self.has_ordered_stop {
            // Nothing caps the memory during the grace period, so a tree that keeps growing loses
            // the rest of that period.
            if excess.double_memory {
                self.next_sample = None;
                return Some(Order::Kill(Cause::MemoryLimit));
            }
            return None;
        }
        let cause = if excess.memory || was_killed_for_memory {
            Cause::MemoryLimit
        } else if excess.cpu_time {
            Cause::CpuLimit
        } else {
            return None;
        };
        self.has_ordered_stop = true;
        Some(Order::Stop(cause, stop_signal))
    }

    /// Measures what the kernel does not enforce, and schedules the next sample.
    fn sample_if_due(&mut self, cgroup: Option<&Cgroup>) -> Excess {
        let mut excess = Excess::default();
        let started = Instant::now();
        if self.next_sample.is_none_or(|due| due > started) {
            return excess;
        }

        let mut watchdog_cpu_time = None;
        if self.needs_watchdog {
            let sample = Sample::take();
            watchdog_cpu_time = Some(sample.cpu_time);
            if let Some(limit) = self.memory_limit {
                let used = sample.memory_used(limit);
                excess.memory = used > limit;
                excess.double_memory = used / 2 > limit;
            }
        }
        let cgroup_cpu_time = cgroup.and_then(Cgroup::cpu_time);
        if let Some(limit) = self.cpu_time_limit
            && let Some(used) = cgroup_cpu_time.or(watchdog_cpu_time)
        {
            excess.cpu_time = used >= limit;
        }

        let pause = started.elapsed() * PAUSE_FACTOR;
        let pause = pause.clamp(MIN_SAMPLE_INTERVAL, MAX_SAMPLE_INTERVAL);
        self.next_sample = Some(Instant::now() + pause);
        excess
    }
}
