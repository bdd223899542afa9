//! Puts a wait into the words of the report.

use boundary_report::WaitsFor;

use super::process_waits::ProcessWaits;
use super::tree_index::TreeIndex;
use super::wait::{OtherEnd, Wait};
use crate::text::shorten;
use crate::waits::snapshot::{Direction, HeldLock, Member};

const MAX_DETAIL_BYTES: usize = 300;
const MAX_NAMED_PROCESSES: usize = 2;

/// Returns the kind of a process's wait, and its other end.
pub(super) fn describe(
    index: &TreeIndex,
    member: &Member,
    waits: &ProcessWaits,
) -> (WaitsFor, Option<String>) {
    let (kind, mut detail) = describe_wait(index, waits.of_process());
    if kind == WaitsFor::Thread {
        detail = describe_other_threads(index, member, waits);
    }
    (
        kind,
        detail.map(|text| shorten(&text, MAX_DETAIL_BYTES).into()),
    )
}

fn describe_wait(index: &TreeIndex, wait: &Wait) -> (WaitsFor, Option<String>) {
    match wait {
        Wait::Running => (WaitsFor::Nothing, None),
        Wait::Suspended => (WaitsFor::Suspended, None),
        Wait::Disk(path) => (
            WaitsFor::Disk,
            path.as_ref().map(|it| it.display().to_string()),
        ),
        Wait::Input(Some(path)) => (
            WaitsFor::Input,
            Some(format!("the terminal {}", path.display())),
        ),
        Wait::Input(None) => (WaitsFor::Input, Some("stdin".into())),
        Wait::Lock(lock) => (WaitsFor::Lock, lock.as_ref().map(describe_lock)),
        Wait::Child(children) => (WaitsFor::Child, name_all(index, children, "or")),
        Wait::Pipe(direction, end) => (WaitsFor::Pipe, describe_pipe(index, *direction, end)),
        Wait::Peer(text) => (WaitsFor::Socket, Some(text.clone())),
        Wait::Clients(address) => (WaitsFor::Socket, Some(format!("clients on {address}"))),
        Wait::Thread { .. } => (WaitsFor::Thread, None),
        Wait::Sleep(_) | Wait::Timer => (WaitsFor::Timer, None),
        Wait::Signal => (WaitsFor::Unknown, Some("a signal".into())),
        Wait::Unknown => (WaitsFor::Unknown, None),
    }
}

fn describe_other_threads(
    index: &TreeIndex,
    member: &Member,
    waits: &ProcessWaits,
) -> Option<String> {
    let count = member.threads.len();
    if count == 1 {
        return Some("it has no other thread".into());
    }
    let mut others = Vec::from_iter(waits.of_threads());
    others.retain(|wait| !matches!(wait, Wait::Thread { .. }));
    let Some(other) = others.iter().find(|wait| !matches!(wait, Wait::Unknown)) else {
        return others
            .is_empty()
            .then(|| format!("each of its {count} threads waits for another"));
    };
    let (kind, detail) = describe_wait(index, other);
    Some(format!(
        "one of its {count} threads is {}",
        kind.describe(detail.as_deref())
    ))
}

fn describe_lock(lock: &HeldLock) -> String {
    match &lock.holder {
        Some((name, pid)) => format!("{}, held by {name} (pid {pid})", lock.path.display()),
        None => lock.path.display().to_string(),
    }
}

fn describe_pipe(index: &TreeIndex, direction: Direction, end: &OtherEnd) -> Option<String> {
    let holders = match end {
        OtherEnd::Members(members) => name_all(index, members, "and")?,
        OtherEnd::Outside => "a process outside the command".into(),
        OtherEnd::Unopened(path) => {
            return Some(format!(
                "another process to open the pipe {}",
                path.display()
            ));
        }
        OtherEnd::Unknown => return None,
    };
    Some(match direction {
        Direction::Read => format!("data from a pipe that is held open by {holders}"),
        Direction::Write => format!("room in a full pipe to {holders}"),
    })
}

fn name_all(index: &TreeIndex, pids: &[i32], conjunction: &str) -> Option<String> {
    let mut names = Vec::new();
    for &pid in pids.iter().take(MAX_NAMED_PROCESSES) {
        let member = &index.snapshot.members[index.position_of(pid)?];
        names.push(format!("{} (pid {pid})", member.name));
    }
    if pids.len() > names.len() {
        names.push("others".into());
    }
    (!names.is_empty()).then(|| names.join(&format!(" {conjunction} ")))
}
