//! Turns a snapshot into what each process waits for, and into a sentence about the whole tree.

#![forbid(unsafe_code)]

mod diagnosis;
mod only_input;
mod process_waits;
#[cfg(test)]
mod tests;
mod thread_waits;
mod tree_index;
mod wait;
mod wording;

use boundary_report::{Cause, WaitingProcess};

pub(super) use self::only_input::waits_only_for_input;
use self::process_waits::ProcessWaits;
use self::tree_index::TreeIndex;
use super::snapshot::Snapshot;

/// What a look at a tree has found.
pub struct Findings {
    /// Parents come before their children.
    pub processes: Vec<WaitingProcess>,
    /// This is false if the tree has further processes.
    pub is_complete: bool,
    pub diagnosis: Option<String>,
    /// After a limit, this is the most that one process has used of it, in bytes or microseconds.
    pub diagnosed_usage: u64,
}

pub(super) fn findings(snapshot: &Snapshot, cause: Option<Cause>) -> Findings {
    let index = TreeIndex::new(snapshot);
    let mut waits = Vec::new();
    let mut processes = Vec::new();
    for member in &snapshot.members {
        let of_threads = ProcessWaits::new(&index, member);
        let (waits_for, detail) = wording::describe(&index, member, &of_threads);
        let mut process = WaitingProcess::default();
        (process.pid, process.parent) = (member.pid, member.parent);
        (process.name, process.command) = (member.name.clone(), member.command.clone());
        (process.waits_for, process.detail) = (waits_for, detail);
        processes.push(process);
        waits.push(of_threads.of_process().clone());
    }
    Findings {
        diagnosis: diagnosis::diagnose(&index, &waits, &processes, cause),
        diagnosed_usage: diagnosis::heaviest_user(snapshot, cause).map_or(0, |(_, usage)| usage),
        is_complete: snapshot.is_complete,
        processes,
    }
}
