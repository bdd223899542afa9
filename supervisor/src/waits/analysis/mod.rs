//! Turns a snapshot into what each process waits for, and into a sentence about the whole tree.

#![forbid(unsafe_code)]

mod diagnosis;
mod only_input;
#[cfg(test)]
mod tests;
mod thread_waits;
mod wait;
mod wording;

use boundary_report::{Cause, WaitingProcess};

pub(super) use self::only_input::waits_only_for_input;
use self::thread_waits::TreeIndex;
use self::wait::ProcessWaits;
use super::Findings;
use super::snapshot::Snapshot;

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
        is_complete: snapshot.is_complete,
        processes,
    }
}
