//! Finds the process that a fault is meant for, and kills, suspends or freezes it.

use std::fs;

use boundary_tests::processes::{self, children, is_alive};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::plan::{Fault, FaultKind, Target};

const GATEWAY: &str = "boundary-net";
const HELPER: &str = "boundary-helper";

/// What is known of a round's processes before the fault.
pub struct Targets<'a> {
    /// The process of `run` or `exec`.
    pub started: i32,
    pub launcher: i32,
    pub is_sandboxed: bool,
    /// These ran before the command, so none of them is its supervisor.
    pub residents: &'a [i32],
}

impl Targets<'_> {
    /// Returns the process's PID if it is alive.
    fn find(&self, target: Target) -> Option<i32> {
        let pid = match target {
            Target::Client => self.started,
            Target::Launcher => self.launcher,
            Target::Gateway => processes::named(GATEWAY).first()?.pid,
            Target::Helper => processes::named(HELPER).first()?.pid,
            Target::Boundary => self.boundary()?,
            Target::Supervisor => {
                let mut candidates = children(self.boundary()?).into_iter();
                candidates.find(|pid| !self.residents.contains(pid))?
            }
        };
        is_alive(pid).then_some(pid)
    }

    /// Finds the boundary process even before it has set its name.
    fn boundary(&self) -> Option<i32> {
        let namespace_of = |pid| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
        let outside = namespace_of(self.launcher)?;
        children(self.launcher).into_iter().find(|&child| {
            !self.is_sandboxed || namespace_of(child).is_some_and(|it| it != outside)
        })
    }

    /// Injects the fault. Returns `None` if its process was not alive to receive it.
    pub fn inject(&self, fault: Fault) -> Option<Injected> {
        let pid = Pid::from_raw(self.find(fault.target)?);
        let is_our_child = [Target::Launcher, Target::Client].contains(&fault.target);
        match fault.kind {
            FaultKind::Kill => kill(pid, Signal::SIGKILL).ok()?,
            // Only we would continue a child of ours, so STOP freezes it.
            FaultKind::Freeze(_) if !is_our_child => {
                ptrace::seize(pid, Options::empty()).ok()?;
                let _ = ptrace::interrupt(pid);
            }
            FaultKind::Suspend | FaultKind::Freeze(_) => kill(pid, Signal::SIGSTOP).ok()?,
        }
        Some(Injected { pid, is_our_child })
    }
}

/// A process that has received a fault.
pub struct Injected {
    pid: Pid,
    is_our_child: bool,
}

impl Injected {
    /// Ends a freeze.
    pub fn thaw(&self) {
        if self.is_our_child {
            kill(self.pid, Signal::SIGCONT).expect("continue the process");
            return;
        }
        // A tracee can be let go only once it has stopped. If it has been killed, it reaches its
        // parent only after we have waited for it.
        loop {
            let pending = match waitpid(self.pid, None).expect("wait for the frozen process") {
                WaitStatus::Exited(..) | WaitStatus::Signaled(..) => return,
                WaitStatus::Stopped(_, signal) => Some(signal),
                _ => None,
            };
            if ptrace::detach(self.pid, pending).is_ok() {
                return;
            }
        }
    }
}
