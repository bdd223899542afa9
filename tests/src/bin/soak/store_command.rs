//! Runs the commands that manage workspaces and images, and interrupts the one that the plan names.

use std::thread;

use boundary_tests::{Exited, Killed};
use libc::SIGKILL;

use crate::host::Host;
use crate::plan::{InterruptionKind, Operation, Plan};

/// Runs the command to its success. If it is interrupted, `check_state` is called before the repeat.
pub fn complete(
    host: &Host,
    plan: &Plan,
    operation: Operation,
    words: &str,
    check_state: impl FnOnce(),
) {
    let interruption = plan.interruption.filter(|it| it.operation == operation);
    if let Some(interruption) = interruption {
        interrupt(host, interruption.kind, words);
        check_state();
    }
    let outcome = host.client(words).finish();
    let was_done = interruption.is_some()
        && refusal_when_done(operation).is_some_and(|text| outcome.stderr.contains(text));
    assert!(
        outcome.ending == Exited(0) || was_done,
        "`{words}` failed: {outcome:?}"
    );
}

fn interrupt(host: &Host, kind: InterruptionKind, words: &str) {
    match kind {
        InterruptionKind::KillAfter(delay) => {
            let run = host.client(words).start();
            thread::sleep(delay);
            let outcome = run.kill();
            assert!(
                [Exited(0), Killed(SIGKILL)].contains(&outcome.ending),
                "`{words}` failed: {outcome:?}"
            );
        }
        InterruptionKind::FullDisk(room) => {
            host.disk.leave_only(room);
            let outcome = host.client(words).finish();
            host.disk.make_room();
            let says_why = outcome.stderr.contains("No space left on device");
            assert!(
                outcome.ending == Exited(0) || (outcome.ending == Exited(125) && says_why),
                "`{words}` failed on a full disk without naming it: {outcome:?}"
            );
        }
    }
}

/// Returns what the command says if an earlier attempt has already done its work.
fn refusal_when_done(operation: Operation) -> Option<&'static str> {
    match operation {
        Operation::ImportImage | Operation::Apply => None,
        Operation::RemoveImage => Some("there is no image"),
        Operation::Snapshot => Some("already has a snapshot"),
        Operation::Fork => Some("exists"),
        Operation::RemoveWorkspace => Some("there is no workspace"),
    }
}
