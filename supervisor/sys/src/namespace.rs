//! Signals every process at once, which is allowed only inside a PID namespace of our own.
//!
//! Anywhere else, `kill(-1)` would end the user's whole login. So it is a method of two types that
//! can be made only where it is safe.

use nix::errno::Errno;
use rustix::process::{Pid, getpid, getppid};

use crate::signal::{Signal, kill};

/// The target of `kill` that means every process but the caller and PID 1.
const ALL_OTHERS: i32 = -1;

/// Proof that this process is PID 1.
#[derive(Clone, Copy, Debug)]
pub struct OwnNamespace(());

impl OwnNamespace {
    /// Returns the proof if this process is PID 1.
    pub fn claim() -> Option<Self> {
        if getpid().is_init() {
            Some(Self(()))
        } else {
            None
        }
    }

    /// Sends KILL to every other process in the namespace.
    pub fn kill_all_others(self) {
        // The proof may have been copied into a child by a fork, so this checks again.
        if getpid().is_init() {
            let _ = kill(ALL_OTHERS, Signal::KILL);
        }
    }

    /// Makes the proof for our only child, when everything else in the namespace is its to end.
    pub fn delegate(self) -> DelegatedNamespace {
        DelegatedNamespace(())
    }

    /// Returns whether the namespace has any other process. No signal is delivered.
    pub fn has_others(self) -> bool {
        let all_others = nix::unistd::Pid::from_raw(ALL_OTHERS);
        nix::sys::signal::kill(all_others, None) != Err(Errno::ESRCH)
    }
}

/// Proof that this process's parent is PID 1, and has left it all the namespace's other processes.
#[derive(Clone, Copy, Debug)]
pub struct DelegatedNamespace(());

impl DelegatedNamespace {
    /// Signals every process but this one and PID 1 in one step, which no fork can outrun.
    pub fn signal_all_others(self, signal: Signal) {
        if getppid().is_some_and(Pid::is_init) {
            let _ = kill(ALL_OTHERS, signal);
        }
    }
}
