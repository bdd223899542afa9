//! Picks the process that holds up the rest, and writes a sentence about it.

use std::collections::BTreeSet;

use boundary_report::{Cause, WaitingProcess};
use boundary_sys::text::escape_controls;

use super::tree_index::TreeIndex;
use super::wait::{OtherEnd, Wait};
use crate::waits::snapshot::{Member, SleepLength, Snapshot};

/// How much a wait says about why a tree makes no progress, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Significance {
    WaitsForChild,
    Unknown,
    Sleeps,
    WaitsForClients,
    /// The sentence about a pipe also names the process that holds it open.
    WaitsForPipe,
    WaitsForThread,
    WaitsForPeer,
    WaitsForLock,
    WaitsForInput,
    WaitsForDisk,
    IsSuspended,
    IsRunning,
}

impl Significance {
    fn of(wait: &Wait) -> Self {
        match wait {
            Wait::Child(_) => Self::WaitsForChild,
            Wait::Unknown | Wait::Signal => Self::Unknown,
            Wait::Sleep(_) | Wait::Timer => Self::Sleeps,
            Wait::Clients(_) => Self::WaitsForClients,
            Wait::Pipe(..) => Self::WaitsForPipe,
            Wait::Thread { .. } => Self::WaitsForThread,
            Wait::Peer(_) => Self::WaitsForPeer,
            Wait::Lock(_) => Self::WaitsForLock,
            Wait::Input(_) => Self::WaitsForInput,
            Wait::Disk(_) => Self::WaitsForDisk,
            Wait::Suspended => Self::IsSuspended,
            Wait::Running => Self::IsRunning,
        }
    }
}

/// `waits` and `processes` are in the order of the snapshot's members.
pub(super) fn diagnose(
    index: &TreeIndex,
    waits: &[Wait],
    processes: &[WaitingProcess],
    cause: Option<Cause>,
) -> Option<String> {
    let members = &index.snapshot.members;
    let name = |member: &Member| format!("{} (pid {})", member.name, member.pid);
    let mut sentence = match cause {
        Some(Cause::MemoryLimit) => {
            let (largest, bytes) = heaviest_user(index.snapshot, cause)?;
            let mebibytes = bytes.div_ceil(1 << 20);
            format!(
                "{} is the largest process, with {mebibytes} MiB",
                name(largest)
            )
        }
        Some(Cause::CpuLimit) => {
            let (busiest, _) = heaviest_user(index.snapshot, cause)?;
            let (name, seconds) = (name(busiest), busiest.cpu_seconds);
            format!("{name} has used the most CPU time of those that remain, {seconds:.1}s")
        }
        _ => {
            let position = find_obstacle(index, waits)?;
            let WaitingProcess {
                waits_for, detail, ..
            } = &processes[position];
            let activity = waits_for.describe(detail.as_deref());
            format!("{} is {activity}", name(&members[position]))
        }
    };
    if !index.snapshot.is_complete {
        sentence += &format!(
            "; only {} of the processes could be examined",
            members.len()
        );
    }
    Some(escape_controls(&sentence))
}

/// Returns the member that has used the most of an exceeded limit, with its bytes or microseconds.
pub(super) fn heaviest_user(snapshot: &Snapshot, cause: Option<Cause>) -> Option<(&Member, u64)> {
    let usage_of: fn(&Member) -> u64 = match cause? {
        Cause::MemoryLimit => |member| member.resident_bytes,
        Cause::CpuLimit => |member| (member.cpu_seconds * 1e6) as u64,
        _ => return None,
    };
    let heaviest = snapshot.members.iter().max_by_key(|it| usage_of(it))?;
    Some((heaviest, usage_of(heaviest)))
}

/// Follows the waits from the first member, and returns the most significant one that it reaches.
fn find_obstacle(index: &TreeIndex, waits: &[Wait]) -> Option<usize> {
    let mut obstacle = 0;
    let mut significance = Significance::of(waits.first()?);
    let mut seen = BTreeSet::from([obstacle]);
    let mut pending = vec![obstacle];
    while let Some(waiter) = pending.pop() {
        let pid = index.snapshot.members[waiter].pid;
        for awaited in awaited_members(index, pid, &waits[waiter]) {
            let Some(position) = index.position_of(awaited).filter(|&it| seen.insert(it)) else {
                continue;
            };
            pending.push(position);
            // Of two equal waits, the later is nearer to the end of the chain.
            let candidate = Significance::of(&waits[position]);
            if candidate > significance || (candidate == significance && waiter == obstacle) {
                (obstacle, significance) = (position, candidate);
            }
        }
    }
    Some(obstacle)
}

fn awaited_members(index: &TreeIndex, pid: i32, wait: &Wait) -> Vec<i32> {
    match wait {
        Wait::Child(members) | Wait::Pipe(_, OtherEnd::Members(members)) => members.clone(),
        // A parent that gives its child a time limit often looks at it between brief sleeps.
        Wait::Sleep(SleepLength::Brief) | Wait::Timer => index.children_of(pid),
        Wait::Pipe(_, OtherEnd::Unknown) | Wait::Unknown => index.children_of(pid),
        _ => Vec::new(),
    }
}
