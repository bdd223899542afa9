//! Measures the tree's memory and CPU time from `/proc`, for when no cgroup does.

use std::collections::BTreeSet;
use std::time::Duration;

use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, Process, ProcessHandle};
use boundary_sys::process::usage_of_children;
use procfs::FromRead;
use procfs::process::SmapsRollup;
use rustix::param::{clock_ticks_per_second, page_size};

/// Holds the result of one walk over the descendants of the boundary process.
pub(super) struct Sample {
    pub(super) cpu_time: Duration,
    /// This leaves out our own supervisors, whose memory does not count against the limit.
    workload_processes: Vec<Process>,
}

impl Sample {
    /// Walks the tree. A parent is read before its children, so a child that is reaped during the
    /// walk is never counted twice.
    pub(super) fn take() -> Self {
        let (reaped_cpu_time, _) = usage_of_children();
        let mut processes = Vec::new();
        let mut unvisited_children = BTreeSet::new();
        let mut ticks = 0;
        Tree::own().walk(|handle| {
            unvisited_children.remove(&handle.process.pid);
            unvisited_children.extend(handle.children());
            ticks += handle.process.cpu_ticks;
            processes.push(handle.process.clone());
        });
        // The walk skips zombies. Their time passes to a parent only when it reaps them, which it
        // may never do.
        for pid in unvisited_children {
            if let Some(child) = ProcessHandle::open(pid)
                && !child.process.is_alive()
            {
                ticks += child.process.cpu_ticks;
            }
        }

        let own_pid = proc::own_pid();
        processes.retain(|process| Some(process.parent) != own_pid);
        let unreaped_cpu_time = Duration::from_millis(ticks * 1000 / clock_ticks_per_second());
        Self {
            cpu_time: reaped_cpu_time + unreaped_cpu_time,
            workload_processes: processes,
        }
    }

    /// Returns the bytes in use. A result that is within `limit` may be an overestimate.
    ///
    /// Resident sizes are cheap to read, but count a shared page once for each process.
    /// Proportional sizes divide it among them, but are not read at one instant and grow as other
    /// sharers exit. Two readings of the proportional sizes must therefore confirm an excess.
    pub(super) fn memory_used(&self, limit: u64) -> u64 {
        let mut used = self.workload_processes.iter().map(resident_bytes).sum();
        for _ in 0..2 {
            if used <= limit {
                break;
            }
            used = self.workload_processes.iter().map(proportional_bytes).sum();
        }
        used
    }
}

fn resident_bytes(process: &Process) -> u64 {
    process.resident_pages * page_size() as u64
}

/// Returns the process's share of the memory that it maps.
fn proportional_bytes(process: &Process) -> u64 {
    let Some(handle) = process.reopen() else {
        return 0;
    };
    if shares_address_space_with_parent(&handle) {
        return 0;
    }
    if let Some(bytes) = read_proportional_bytes(&handle) {
        return bytes;
    }
    // Either we may not read the process's maps, or it has just exited and has no pages left. A
    // fresh resident size serves in both cases.
    match process.reopen() {
        Some(handle) => resident_bytes(&handle.process),
        None => 0,
    }
}

/// Leaves out the pages of files, because a cgroup would reclaim those instead of killing.
fn read_proportional_bytes(handle: &ProcessHandle) -> Option<u64> {
    let text = handle.read("smaps_rollup")?;
    let rollup = SmapsRollup::from_read(text.as_bytes()).ok()?;
    let sizes = &rollup.memory_map_rollup.0.first()?.extension.map;
    let anonymous = sizes.get("Pss_Anon")?;
    let shared = sizes.get("Pss_Shmem")?;
    let swapped = sizes.get("SwapPss").unwrap_or(&0);
    Some(anonymous + shared + swapped)
}

/// Detects a child between `vfork` and `exec`, which shows all of its parent's memory as its own.
///
/// Equal sizes identify it, because a child of `fork` inherits no pages of files and so differs
/// from its parent from the start.
fn shares_address_space_with_parent(child: &ProcessHandle) -> bool {
    let Some(parent) = ProcessHandle::open(child.process.parent) else {
        return false;
    };
    // The child is read twice because the parent's other threads may be allocating.
    let child_before = child.read("statm");
    let parent_sizes = parent.read("statm");
    let child_after = child.read("statm");
    parent_sizes.is_some() && (parent_sizes == child_before || parent_sizes == child_after)
}
