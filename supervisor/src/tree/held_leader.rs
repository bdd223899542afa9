//! Keeps the leader of the terminal's session from dying while others act on the stop signal.
//!
//! When that leader dies, the kernel sends HUP to the foreground group and takes `/dev/tty` away.
//! So a main process that the stop signal would simply end is suspended, and gets the signal last.
//!
//! A process of ours cannot lead the session in its place. Only the leader can pass the terminal on
//! to a new session, as dumb-init does. And a command whose parent is in the session is suspended
//! by Ctrl-Z, with no shell to continue it.

use std::time::{Duration, Instant};

use boundary_sys::signal::Signal;

use super::interactive_shell::{SHELL_NAMES, contains, read_status};
use super::proc::{Process, ProcessHandle};
use super::walk::Tree;

/// The awaited processes are not our children, so nothing tells us when they end.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// A main process that is suspended, and has still to get the stop signal.
pub(crate) struct HeldLeader {
    leader: ProcessHandle,
    pub(crate) stop_signal: Signal,
    /// These members of the session may be acting on the stop signal.
    awaited: Vec<Process>,
    pub(crate) next_check: Instant,
}

impl HeldLeader {
    /// Suspends the leader, if the signal would end it while others in its session may handle it.
    pub(crate) fn hold(leader: ProcessHandle, stop_signal: Signal) -> Option<Self> {
        if !dies_of(&leader, stop_signal) {
            return None;
        }
        let session = leader.process.pid;
        let mut awaited = Tree::own().members();
        awaited.retain(|member| {
            member.session == session && member.pid != session && !ignores(member, stop_signal)
        });
        if awaited.is_empty() {
            return None;
        }
        leader.signal(Signal::STOP);
        Some(Self {
            leader,
            stop_signal,
            awaited,
            next_check: Instant::now() + CHECK_INTERVAL,
        })
    }

    /// Returns the leader's PID in `/proc`.
    pub(crate) fn pid(&self) -> i32 {
        self.leader.process.pid
    }

    /// Sends the stop signal to the leader if the others have ended, and returns whether it did.
    pub(crate) fn release_if_due(&mut self, now: Instant) -> bool {
        if now < self.next_check {
            return false;
        }
        self.next_check = now + CHECK_INTERVAL;
        while let Some(member) = self.awaited.last() {
            if member.reopen().is_some_and(|it| it.process.is_alive()) {
                return false;
            }
            self.awaited.pop();
        }
        // In this order, the leader dies before it can run its next command.
        self.leader.signal(self.stop_signal);
        self.leader.signal(Signal::CONT);
        true
    }
}

/// Returns whether the signal ends the process without running any of its code.
fn dies_of(handle: &ProcessHandle, signal: Signal) -> bool {
    let is_harmless = matches!(
        signal,
        Signal::CHLD | Signal::CONT | Signal::URG | Signal::WINCH
    );
    if is_harmless || signal.is_job_control() || !signal.is_catchable() {
        return false;
    }
    let Some(status) = read_status(handle) else {
        return false;
    };
    if contains(status.sigign | status.sigcgt, signal) {
        return false;
    }
    // A shell blocks signals only for a moment, as it forks.
    if SHELL_NAMES.contains(&handle.process.name.as_str()) {
        return true;
    }
    // During `sigwait`, the awaited signals do not show as blocked.
    let kernel_function = handle.read("wchan").unwrap_or_default();
    !contains(status.sigblk, signal) && !kernel_function.contains("sigtimedwait")
}

fn ignores(process: &Process, signal: Signal) -> bool {
    let status = process.reopen().and_then(|handle| read_status(&handle));
    status.is_some_and(|status| contains(status.sigign, signal))
}
