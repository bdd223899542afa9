//! Measures the tree from `/proc`, where no cgroup does.

use std::collections::BTreeSet;
use std::time::Duration;

use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, Process, ProcessHandle};
use boundary_sys::process::usage_of_children;
use rustix::param::{clock_ticks_per_second, page_size};

pub struct Sample {
    pub cpu_time: Duration,
    /// Without our own supervisors.
    commands: Vec<Process>,
}

impl Sample {
    /// In the boundary. Parents are read before their children, so one that is reaped meanwhile never counts twice.
    pub fn take() -> Self {
        let (reaped, _) = usage_of_children();
        let (mut commands, mut unvisited) = (Vec::new(), BTreeSet::new());
        Tree::own().walk(|handle| {
            unvisited.remove(&handle.process.pid);
            unvisited.extend(handle.children());
            commands.push(handle.process.clone());
        });
        // A zombie's time passes to its parent only when that reaps it, which may be never.
        let zombies = unvisited
            .into_iter()
            .filter_map(ProcessHandle::open)
            .filter(|handle| !handle.process.is_alive());
        let ticks = commands.iter().map(|process| process.cpu_ticks);
        let ticks: u64 = ticks
            .chain(zombies.map(|zombie| zombie.process.cpu_ticks))
            .sum();
        let own_pid = proc::own_pid();
        commands.retain(|process| Some(process.parent) != own_pid);
        Self {
            cpu_time: reaped + Duration::from_millis(ticks * 1000 / clock_ticks_per_second()),
            commands,
        }
    }

    /// The memory in use, which is exact only as far as comparing it with `limit` needs.
    ///
    /// Resident sizes are cheap, but count a shared page once for each process. Shares are not read at one instant,
    /// and grow as other sharers exit. So two readings of the shares must confirm an excess.
    pub fn memory_against(&self, limit: u64) -> u64 {
        let total = |size: fn(&Process) -> u64| self.commands.iter().map(size).sum();
        let mut used = total(resident);
        for _ in 0..2 {
            if used > limit {
                used = total(share);
            }
        }
        used
    }
}

fn resident(process: &Process) -> u64 {
    process.resident_pages * page_size() as u64
}

/// Pages of files are left out: a cgroup would reclaim them, not kill.
fn share(process: &Process) -> u64 {
    let Some(handle) = process
        .reopen()
        .filter(|handle| !borrows_its_parents_memory(handle))
    else {
        return 0;
    };
    let rollup = handle.read("smaps_rollup").unwrap_or_default();
    let kilobytes = |key| {
        rollup.lines().find_map(|line| {
            line.strip_prefix(key)?
                .trim()
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()
        })
    };
    match ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].map(kilobytes) {
        [Some(private), Some(shared), swapped] => (private + shared + swapped.unwrap_or(0)) * 1024,
        // It is closed to us, or has just exited and then has no pages left.
        _ => process
            .reopen()
            .map_or(0, |handle| resident(&handle.process)),
    }
}

/// Between `vfork` and `exec` a child shows all its parent's memory as its own. A forked one differs from its parent
/// from the start, because it inherits no pages of files.
fn borrows_its_parents_memory(child: &ProcessHandle) -> bool {
    let Some(parent) = ProcessHandle::open(child.process.parent) else {
        return false;
    };
    // The parent's other threads may be allocating.
    let [before, parents, after] = [child, &parent, child].map(|handle| handle.read("statm"));
    parents.is_some() && (parents == before || parents == after)
}
