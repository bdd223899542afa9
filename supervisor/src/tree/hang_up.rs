//! Ends the interactive shells on the command's pseudo-terminal, which ignore the stop signal.
//!
//! They get HUP, as from a terminal that closes. The terminal itself stays open, so that no output
//! is lost. A shell passes HUP on to its jobs, so it gets none while one is acting on the stop.

use std::collections::BTreeSet;

use boundary_sys::signal::Signal;

use super::interactive_shell::InteractiveShell;
use super::proc::{Process, ProcessHandle};
use super::sweeper::Sweeper;

pub(crate) struct HangUp {
    /// This is the terminal's session, which has the main process's PID in `/proc`.
    session: i32,
    /// The last check found the shells ready for HUP. They get it at the second such check, so a
    /// shell that is about to exit by itself keeps its status.
    were_ready: bool,
}

/// What one check has done.
#[derive(Default)]
pub(crate) struct HangUpOutcome {
    pub(crate) shells_signalled: usize,
    /// A shell has survived HUP, as under `nohup`, so only the end of its input can end it.
    pub(crate) must_end_input: bool,
}

impl HangUp {
    pub(crate) fn new(session: i32) -> Self {
        Self {
            session,
            were_ready: false,
        }
    }

    /// Returns whether the main process is an interactive shell that this signal does not end.
    pub(crate) fn is_main_a_shell(&self, stop_signal: Signal) -> bool {
        ProcessHandle::open(self.session)
            .is_some_and(|main| InteractiveShell::recognise(&main, stop_signal).is_some())
    }

    /// Sends HUP to the shells whose turn has come. Each gets it once.
    pub(crate) fn check(
        &mut self,
        members: &[Process],
        stop_signal: Signal,
        sweeper: &mut Sweeper,
    ) -> HangUpOutcome {
        // A command that a shell has started since the stop began is not acting on the stop.
        let mut signalled = Vec::new();
        for member in members {
            if member.session == self.session && sweeper.has_signalled(member) {
                signalled.push(member);
            }
        }
        let shells = ready_shells(&signalled, members, stop_signal);
        let mut outcome = HangUpOutcome::default();
        if self.were_ready {
            for shell in &shells {
                if sweeper.hang_up_on(shell) {
                    outcome.shells_signalled += 1;
                } else {
                    outcome.must_end_input = true;
                }
            }
        }
        self.were_ready = !shells.is_empty();
        outcome
    }
}

/// Returns the innermost shells, or none while any of the signalled processes may be acting on the
/// stop. The shells' ancestors do not count, since they wait for the shells.
fn ready_shells<'a>(
    signalled: &[&'a Process],
    members: &[Process],
    stop_signal: Signal,
) -> Vec<&'a Process> {
    let ancestors: BTreeSet<i32> = signalled.iter().map(|process| process.parent).collect();
    let parents: BTreeSet<i32> = members.iter().map(|process| process.parent).collect();
    let mut shells = Vec::new();
    for &process in signalled {
        if ancestors.contains(&process.pid) {
            continue;
        }
        let Some(handle) = process.reopen() else {
            return Vec::new();
        };
        let is_idle = process.state == 'S' && !parents.contains(&process.pid);
        match InteractiveShell::recognise(&handle, stop_signal) {
            Some(InteractiveShell::IgnoresSignal) => shells.push(process),
            Some(InteractiveShell::CatchesSignal) if is_idle => shells.push(process),
            _ => return Vec::new(),
        }
    }
    shells
}
