//! Holds what the watchdog last read about one process.

use std::time::Duration;

use boundary_supervisor::tree::proc::{Process, ProcessHandle};
use boundary_sys::cpu_clock::{CpuAlarm, CpuClock};
use rustix::param::clock_ticks_per_second;

pub(super) struct Member {
    pub(super) process: Process,
    /// A supervisor or a helper is ours, and its memory does not count against the limit.
    pub(super) is_ours: bool,
    /// There is no clock if `/proc` numbers the processes as an outer namespace does.
    clock: Option<CpuClock>,
    /// The clock showed this just before the process was last read.
    clock_time: Option<Duration>,
    pub(super) resident: Resident,
    /// This is the last measurement of the process's share of its pages, or a guess at it.
    pub(super) share: Share,
}

/// These sizes are cheap to read, but include the whole of every page that is shared.
#[derive(Clone, Copy, Default)]
pub(super) struct Resident {
    /// This includes what has been swapped out.
    pub(super) anonymous: u64,
    pub(super) shared_memory: u64,
}

impl Resident {
    pub(super) fn total(self) -> u64 {
        self.anonymous + self.shared_memory
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    /// Each page is divided among the processes that map it.
    pub(super) bytes: u64,
    /// This much of `bytes` is shared memory.
    pub(super) shared_memory: u64,
    /// No other process maps this much. That stays so until the process runs, and could fork.
    pub(super) private: u64,
    /// The process had this resident size at the time.
    pub(super) resident: u64,
    /// The process has not run since the measurement.
    pub(super) is_current: bool,
}

impl Member {
    /// Reads a process for the first time. The caller must check that it belongs to the tree.
    pub(super) fn open(pid: i32, has_clock: bool) -> Option<Self> {
        let clock = if has_clock { CpuClock::of(pid) } else { None };
        let clock_time = clock.and_then(CpuClock::read);
        let handle = ProcessHandle::open(pid)?;
        Some(Self {
            is_ours: false,
            clock,
            clock_time,
            resident: read_resident(&handle),
            share: Share::default(),
            process: handle.process,
        })
    }

    /// Returns whether the process may have run, or gone, since it was last read.
    pub(super) fn may_have_run(&self) -> bool {
        // The clock of a running process advances only at a tick, which a core may go without.
        if self.process.state == 'R' {
            return true;
        }
        self.clock_time.is_none() || self.clock.and_then(CpuClock::read) != self.clock_time
    }

    /// Reads the process again, and returns whether it still exists.
    pub(super) fn refresh(&mut self) -> bool {
        // The clock comes first, so that whatever the process does from here on is seen next time.
        self.clock_time = self.clock.and_then(CpuClock::read);
        let Some(handle) = self.process.reopen() else {
            return false;
        };
        self.resident = read_resident(&handle);
        self.process = handle.process;
        self.share.is_current = false;
        self.share.private = 0;
        true
    }

    pub(super) fn alarm_when_it_runs(&self) -> Option<CpuAlarm> {
        self.clock?.alarm_after(self.clock_time?)
    }

    /// Returns the CPU time of the process and of the children that it has reaped.
    pub(super) fn cpu_time(&self) -> Duration {
        let duration = |ticks: u64| Duration::from_millis(ticks * 1000 / clock_ticks_per_second());
        // A command's report leaves out its supervisor's own time, so the limit must too.
        if self.is_ours {
            return duration(self.process.cpu_ticks_of_children);
        }
        // The clock leaves out the children, but also counts a process that has used under a tick.
        duration(self.process.cpu_ticks).max(self.clock_time.unwrap_or_default())
    }

    /// Returns the process's share, supposing that whatever it has gained since is its own.
    pub(super) fn estimated_share(&self) -> u64 {
        (self.share.bytes + self.resident.total()).saturating_sub(self.share.resident)
    }

    /// Returns how much anonymous memory the process has gained since it was last read.
    pub(super) fn anonymous_growth(&self) -> u64 {
        let Some(handle) = self.process.reopen() else {
            return 0;
        };
        let now = read_resident(&handle).anonymous;
        now.saturating_sub(self.resident.anonymous)
    }

    /// Measures the process's share. The kernel walks all of its pages for that.
    pub(super) fn measure_share(&mut self) {
        self.share = Share {
            resident: self.resident.total(),
            is_current: true,
            ..Share::default()
        };
        let Some(handle) = self.process.reopen() else {
            return;
        };
        if shares_address_space_with_parent(&handle) {
            return;
        }
        let rollup = read_about_memory(&handle, "smaps_rollup", "Pss_Anon:");
        // The resident size is read afterwards, so that no growth is counted twice.
        self.resident = read_resident(&handle);
        self.share.resident = self.resident.total();
        let Some(rollup) = rollup else {
            // Either we may not read the process's maps, or it has just exited and has no pages
            // left. The resident size serves in both cases.
            self.share.bytes = self.resident.total();
            self.share.shared_memory = self.resident.shared_memory;
            return;
        };
        // The pages of files are left out, because a cgroup would reclaim those instead of killing.
        let anonymous = bytes_of(&rollup, "Pss_Anon:");
        self.share.shared_memory = bytes_of(&rollup, "Pss_Shmem:");
        self.share.bytes = anonymous + self.share.shared_memory + bytes_of(&rollup, "SwapPss:");
        self.share.private = bytes_of(&rollup, "Private_Dirty:").min(anonymous);
    }
}

fn read_resident(handle: &ProcessHandle) -> Resident {
    let status = read_about_memory(handle, "status", "\nRssAnon:").unwrap_or_default();
    Resident {
        anonymous: bytes_of(&status, "RssAnon:") + bytes_of(&status, "VmSwap:"),
        shared_memory: bytes_of(&status, "RssShmem:"),
    }
}

/// Reads a file that describes the process's memory, and must contain `key`.
///
/// Once the first thread has exited, only the folders of the other threads show the memory.
fn read_about_memory(handle: &ProcessHandle, file_name: &str, key: &str) -> Option<String> {
    let read = |path: &str| handle.read(path).filter(|text| text.contains(key));
    if let Some(text) = read(file_name) {
        return Some(text);
    }
    if handle.process.threads <= 1 {
        return None;
    }
    // The second thread serves unless it is exiting too, so a few are enough.
    let mut threads = handle.thread_ids().into_iter().skip(1).take(4);
    threads.find_map(|thread| read(&format!("task/{thread}/{file_name}")))
}

/// Returns the size on the line `KEY N kB`, or 0.
///
/// The parsers of `procfs` build a table of every line, which would cost more than the read.
fn bytes_of(text: &str, key: &str) -> u64 {
    for line in text.lines() {
        if let Some(value) = line.strip_prefix(key) {
            let kibibytes: u64 = value.trim_end_matches("kB").trim().parse().unwrap_or(0);
            return kibibytes * 1024;
        }
    }
    0
}

/// Detects a child between `vfork` and `exec`, which shows all of its parent's memory as its own.
///
/// Equal sizes identify it, because a child of `fork` inherits no pages of files and so differs
/// from its parent from the start.
fn shares_address_space_with_parent(child: &ProcessHandle) -> bool {
    // A process whose first thread has exited shows sizes of zero, and so may its parent.
    if child.process.resident_pages == 0 {
        return false;
    }
    let Some(parent) = ProcessHandle::open(child.process.parent) else {
        return false;
    };
    // The child is read twice because the parent's other threads may be allocating.
    let child_before = child.read("statm");
    let parent_sizes = parent.read("statm");
    let child_after = child.read("statm");
    parent_sizes.is_some() && (parent_sizes == child_before || parent_sizes == child_after)
}
