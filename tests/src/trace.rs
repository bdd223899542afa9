//! Faults that no signal can cause, made with `ptrace`.

use std::sync::mpsc;
use std::thread;

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::await_that;
use crate::sys::{self, Ptrace};

/// Stops a process so that CONT does not wake it. KILL still works.
pub fn freeze(pid: i32) {
    let (frozen, is_frozen) = mpsc::channel();
    // A dead tracee reaches its parent only after its tracer has waited for it.
    thread::spawn(move || {
        sys::ptrace(pid, Ptrace::Seize { options: 0 }).expect("trace the process");
        sys::ptrace(pid, Ptrace::Interrupt).expect("interrupt the process");
        let next_change =
            || waitpid(Pid::from_raw(pid), WaitOptions::empty()).expect("wait for the tracee");
        next_change();
        frozen.send(()).expect("the test is waiting");
        next_change();
    });
    is_frozen.recv().expect("the process froze");
}

/// Keeps a process from running until dropped, as a starved processor would.
pub struct Starved(i32);

impl Starved {
    pub fn new(pid: i32) -> Self {
        sys::ptrace(pid, Ptrace::Seize { options: 0 }).expect("trace the process");
        sys::ptrace(pid, Ptrace::Interrupt).expect("interrupt the process");
        waitpid(Pid::from_raw(pid), WaitOptions::empty()).expect("wait for the tracee");
        Self(pid)
    }
}

impl Drop for Starved {
    fn drop(&mut self) {
        // If it has been killed meanwhile, it reaches its parent only once we have waited for it.
        if sys::ptrace(self.0, Ptrace::Detach).is_err() {
            let _ = waitpid(Pid::from_raw(self.0), WaitOptions::empty());
        }
    }
}

/// Holds a killed process short of its death until dropped, as uninterruptible sleep would.
pub struct Unkillable(i32);

impl Unkillable {
    pub fn new(pid: i32) -> Self {
        sys::ptrace(
            pid,
            Ptrace::Seize {
                options: libc::PTRACE_O_TRACEEXIT,
            },
        )
        .expect("trace the process");
        Self(pid)
    }
}

impl Drop for Unkillable {
    fn drop(&mut self) {
        // Only a tracee that has stopped can be let go.
        await_that("the process to be killed", || {
            sys::ptrace(self.0, Ptrace::Detach).is_ok() || thread::panicking()
        });
    }
}
