//! Decides when the tree must be stopped for its use of memory or CPU time.

use std::time::{Duration, Instant};

use boundary_report::{Cause, Enforcement, LimitsReport};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::message::Order;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use rustix::event::PollFlags;
use rustix::process::Pid;
use rustix::thread::sched_getaffinity;

use super::cgroup::Cgroup;
use super::sample_pause::SamplePause;
use super::schedule::{self, CpuStopwatch};
use super::watchdog::{MemoryUse, Watchdog, Watcher};
use crate::spec::Limits;

pub(super) struct UsageMonitor {
    /// It is `None` if the memory is unlimited or the kernel enforces the limit.
    memory_limit: Option<u64>,
    cpu_time_limit: Option<Duration>,
    /// This is true if some limit can be measured only through the tree's processes.
    needs_watchdog: bool,
    watchdog: Option<Watchdog>,
    cores: u32,
    /// These are the supervisors and helpers of the boundary process.
    children: Vec<Pid>,
    next_sample: Option<Instant>,
    /// Samples that fall due are skipped until this is over.
    sample_pause: Option<SamplePause>,
    has_ordered_stop: bool,
}

impl UsageMonitor {
    pub(super) fn new(limits: &Limits, mechanisms: LimitsReport) -> Self {
        let watches_memory = mechanisms.memory == Some(Enforcement::Watchdog);
        let watches_cpu_time = mechanisms.cpu_time == Some(Enforcement::Watchdog);
        Self {
            memory_limit: if watches_memory { limits.memory } else { None },
            cpu_time_limit: limits.cpu_time,
            needs_watchdog: watches_memory || watches_cpu_time,
            watchdog: None,
            // The call fails on a machine that has more cores than the set can hold.
            cores: sched_getaffinity(None).map_or(u32::MAX, |cores| cores.count().max(1)),
            children: Vec::new(),
            next_sample: None,
            sample_pause: None,
            has_ordered_stop: false,
        }
    }

    /// Starts the watchdog, if a limit needs it.
    pub(super) fn start(&mut self, watcher: Watcher) {
        if self.needs_watchdog {
            self.watchdog = Some(Watchdog::new(watcher));
        }
    }

    /// Notes the boundary's present children. Samples are taken only while it has some.
    pub(super) fn follow(&mut self, children: Vec<Pid>) {
        if children == self.children {
            return;
        }
        self.children = children;
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.note_new_children();
        }
        if self.has_limit_to_sample() {
            let soon = schedule::next_sample(Duration::ZERO, false);
            self.next_sample = Some(self.next_sample.unwrap_or(soon).min(soon));
        }
    }

    /// Makes the next sample list our own children, which a supervisor gains without being told.
    pub(super) fn note_possible_orphans(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.note_new_children();
        }
    }

    pub(super) fn note_inherited(&mut self, descriptors: &Descriptors) {
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.note_inherited(descriptors);
        }
    }

    /// Makes the poll return when a sample is due or the cgroup has a memory event.
    pub(super) fn watch<'a>(&'a self, cgroup: Option<&'a Cgroup>, poll: &mut Poll<'a>) {
        if self.next_sample.is_some() {
            poll.until(self.next_sample);
            if let Some(watchdog) = &self.watchdog {
                watchdog.watch(poll);
            }
        }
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
        let mut exceeded = None;
        if self.is_sample_due() {
            exceeded = self.sample(cgroup);
        }
        if self.has_ordered_stop {
            let cause = exceeded?;
            self.memory_limit = None;
            return Some(Order::Kill(cause));
        }
        if was_killed_for_memory {
            exceeded = Some(Cause::MemoryLimit);
        }
        let cause = exceeded?;
        self.has_ordered_stop = true;
        self.cpu_time_limit = None;
        // Nothing caps the memory during the grace period, so a tree that keeps growing loses the
        // rest of that period.
        self.memory_limit = self.memory_limit.map(|limit| limit.saturating_mul(2));
        Some(Order::Stop(cause, stop_signal))
    }

    fn has_limit_to_sample(&self) -> bool {
        self.memory_limit.is_some() || self.cpu_time_limit.is_some()
    }

    fn has_alarms(&self) -> bool {
        self.watchdog.as_ref().is_some_and(Watchdog::has_alarms)
    }

    fn is_sample_due(&self) -> bool {
        match self.next_sample {
            // Whatever ended the poll may have been an alarm.
            Some(due) => self.has_alarms() || due <= Instant::now(),
            None => false,
        }
    }

    /// Measures what the kernel does not enforce, and schedules the next sample. Returns the limit
    /// that is exceeded, if any.
    fn sample(&mut self, cgroup: Option<&Cgroup>) -> Option<Cause> {
        self.next_sample = None;
        if !self.has_limit_to_sample() {
            return None;
        }
        if let Some(pause) = &mut self.sample_pause
            && !pause.is_over()
        {
            self.next_sample = Some(schedule::next_sample(Duration::ZERO, false));
            return None;
        }
        self.sample_pause = None;

        let stopwatch = CpuStopwatch::start();
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.sample();
        }
        // The measurements of memory keep to a budget of their own.
        let mut earned_pause = schedule::pause_after(stopwatch.elapsed());

        let mut exceeded = None;
        // The tree cannot reach a limit without using this much CPU time.
        let mut headroom = Duration::MAX;
        if let Some(limit) = self.cpu_time_limit {
            headroom = limit.saturating_sub(self.cpu_time(cgroup));
            if headroom.is_zero() {
                exceeded = Some(Cause::CpuLimit);
            }
        }
        if let (Some(limit), Some(watchdog)) = (self.memory_limit, &mut self.watchdog) {
            match watchdog.memory_use(limit) {
                MemoryUse::Within { headroom: bytes } => {
                    headroom = headroom.min(schedule::cpu_time_to_fill(bytes));
                    if earned_pause > schedule::SHORTEST_PAUSE && !watchdog.has_alarms() {
                        self.sample_pause = Some(SamplePause::begin(earned_pause, bytes, limit));
                        earned_pause = Duration::ZERO;
                    }
                }
                MemoryUse::Exceeded => {
                    headroom = Duration::ZERO;
                    earned_pause = Duration::ZERO;
                    exceeded = Some(Cause::MemoryLimit);
                }
            }
        }

        if !self.children.is_empty() {
            let pause = (headroom / self.cores).max(earned_pause);
            self.next_sample = Some(schedule::next_sample(pause, self.has_alarms()));
        }
        exceeded
    }

    fn cpu_time(&self, cgroup: Option<&Cgroup>) -> Duration {
        if let Some(time) = cgroup.and_then(Cgroup::cpu_time) {
            return time;
        }
        match &self.watchdog {
            Some(watchdog) => watchdog.cpu_time(),
            None => Duration::ZERO,
        }
    }
}
