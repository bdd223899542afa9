//! The right to signal every process, which can be had only inside a PID namespace of our own.

use rustix::io;
use rustix::process::{Pid, getpid, getppid};

use super::check;
use super::signals::kill;
use crate::signal::Signal;

/// Proof that this process is PID 1. Anywhere else, a signal to "every process" would end the user's whole login.
#[derive(Clone, Copy, Debug)]
pub struct OwnNamespace(());

impl OwnNamespace {
    pub fn claim() -> Option<Self> {
        getpid().is_init().then_some(Self(()))
    }

    pub fn kill_all_others(self) {
        // Asked again, in case the proof has crossed a fork.
        if Self::claim().is_some() {
            let _ = kill(-1, Signal::KILL);
        }
    }

    /// For our only child, when everything else in the namespace is that child's to end.
    pub fn delegate(self) -> DelegatedNamespace {
        DelegatedNamespace(())
    }

    pub fn has_others(self) -> bool {
        // SAFETY: no memory is involved, and signal 0 is never delivered.
        check(unsafe { libc::kill(-1, 0) }) != Err(io::Errno::SRCH)
    }
}

/// Proof that this process's parent is PID 1, and has left it all the namespace's other processes.
#[derive(Clone, Copy, Debug)]
pub struct DelegatedNamespace(());

impl DelegatedNamespace {
    /// In one step, which no fork can outrun.
    pub fn signal_all_others(self, signal: Signal) {
        if getppid().is_some_and(Pid::is_init) {
            let _ = kill(-1, signal);
        }
    }
}
