//! Measures the tree's memory and CPU time, for when no cgroup does.
//!
//! A process cannot grow or fork without running. So a sample reads each process's CPU clock, which
//! is cheap, and goes to `/proc` only for those that have run since the last sample.

mod alarms;
mod census;
mod member;
mod memory;
mod unmapped;

use std::time::Duration;

use boundary_supervisor::descriptors::Descriptors;
use boundary_sys::poll::Poll;
use boundary_sys::process::usage_of_children;

use self::alarms::Alarms;
use self::census::Census;
pub(super) use self::census::Watcher;
use self::memory::MemoryMeter;
pub(super) use self::memory::MemoryUse;
use self::unmapped::UnmappedMemory;

pub(super) struct Watchdog {
    census: Census,
    meter: MemoryMeter,
    unmapped: UnmappedMemory,
    /// These are set while the tree is idle.
    alarms: Option<Alarms>,
}

impl Watchdog {
    /// The watcher calls this before the sandbox makes its namespaces.
    pub(super) fn new(watcher: Watcher) -> Self {
        Self {
            census: Census::new(watcher),
            meter: MemoryMeter::default(),
            unmapped: UnmappedMemory::new(),
            alarms: None,
        }
    }

    /// Notes that the watcher has gained or lost a child.
    pub(super) fn note_new_children(&mut self) {
        self.census.note_new_children();
        self.alarms = None;
    }

    pub(super) fn note_inherited(&mut self, descriptors: &Descriptors) {
        self.unmapped.note_inherited(descriptors);
    }

    /// Brings the figures up to date. If the tree has been idle since the last sample, it asks the
    /// kernel to end the poll when that changes.
    pub(super) fn sample(&mut self) {
        if self.census.update() {
            self.alarms = None;
        } else if self.alarms.is_none() {
            self.alarms = Alarms::set(self.census.members());
        }
    }

    /// Returns whether the tree was idle at the last sample, and alarms are set.
    pub(super) fn has_alarms(&self) -> bool {
        self.alarms.is_some()
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(alarms) = &self.alarms {
            alarms.watch(poll);
        }
    }

    pub(super) fn cpu_time(&self) -> Duration {
        let (mut total, _) = usage_of_children();
        for member in self.census.members() {
            total += member.cpu_time();
        }
        total
    }

    pub(super) fn memory_use(&mut self, limit: u64) -> MemoryUse {
        let unmapped = self.unmapped.bytes(self.census.members(), limit);
        self.meter
            .compare(self.census.members_mut(), unmapped, limit)
    }
}
