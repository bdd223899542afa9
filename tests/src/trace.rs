//! Uses `ptrace` to inject faults that no signal can cause.

use std::sync::mpsc;
use std::thread;

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};

use crate::await_that;

/// Stops a process so that CONT does not wake it. KILL still works.
pub fn freeze(pid: i32) {
    let pid = Pid::from_raw(pid);
    let (frozen, is_frozen) = mpsc::channel();
    thread::spawn(move || {
        seize_and_stop(pid);
        frozen.send(()).expect("the test is waiting");
        // A dead tracee reaches its parent only after its tracer has waited for it.
        wait_for_tracee(pid).expect("wait for the tracee");
    });
    is_frozen.recv().expect("the process froze");
}

/// A guard that keeps a process from running, as an overloaded processor would.
pub struct Starved(Pid);

impl Starved {
    /// Stops the process until the guard is dropped.
    pub fn new(pid: i32) -> Self {
        let pid = Pid::from_raw(pid);
        seize_and_stop(pid);
        Self(pid)
    }

    /// Calls `begin`, and lets the process make one system call at a time. As soon as `is_due`
    /// holds, the process is stopped, before it has returned from that call.
    pub fn after_call(pid: i32, begin: impl FnOnce(), is_due: impl Fn() -> bool) -> Self {
        let starved = Self::new(pid);
        begin();
        starved.step_until(is_due);
        starved
    }

    /// Calls `begin`, and waits for the process to start a thread. Only that thread is stopped,
    /// as it enters its first system call with this number.
    pub fn next_thread_at_call(pid: i32, begin: impl FnOnce(), call: libc::c_long) -> Self {
        let pid = Pid::from_raw(pid);
        ptrace::seize(pid, Options::PTRACE_O_TRACECLONE).expect("trace the process");
        begin();
        wait_for_tracee(pid).expect("wait for the tracee");
        let thread = ptrace::getevent(pid).expect("learn the thread's id") as i32;
        ptrace::detach(pid, None).expect("let the process run on");
        let starved = Self(Pid::from_raw(thread));
        wait_for_tracee(starved.0).expect("wait for the thread");
        starved.step_until(|| current_call(thread) == Some(call));
        starved
    }

    /// Lets the process make one system call at a time, and stops it again once `is_due` holds.
    fn step_until(&self, is_due: impl Fn() -> bool) {
        while !is_due() {
            ptrace::syscall(self.0, None).expect("the process is still running");
            wait_for_tracee(self.0).expect("wait for the tracee");
        }
    }
}

impl Drop for Starved {
    fn drop(&mut self) {
        // If the process was killed meanwhile, it reaches its parent only after we wait for it.
        if ptrace::detach(self.0, None).is_err() {
            let _ = wait_for_tracee(self.0);
        }
    }
}

/// A guard that keeps a killed process from dying, as uninterruptible sleep would.
pub struct Unkillable(Pid);

impl Unkillable {
    /// Makes the process stop on its way out, until the guard is dropped.
    pub fn new(pid: i32) -> Self {
        let pid = Pid::from_raw(pid);
        ptrace::seize(pid, Options::PTRACE_O_TRACEEXIT).expect("trace the process");
        Self(pid)
    }
}

impl Drop for Unkillable {
    fn drop(&mut self) {
        // Only a tracee that has stopped can be detached.
        await_that("the process to be killed", || {
            ptrace::detach(self.0, None).is_ok() || thread::panicking()
        });
    }
}

/// Returns the number of the system call that a stopped process is entering or leaving.
pub fn current_call(pid: i32) -> Option<libc::c_long> {
    let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).expect("read the call");
    call.split(' ').next()?.parse().ok()
}

fn seize_and_stop(pid: Pid) {
    ptrace::seize(pid, Options::empty()).expect("trace the process");
    ptrace::interrupt(pid).expect("interrupt the process");
    wait_for_tracee(pid).expect("wait for the tracee");
}

/// Waits for the tracee's next stop or its death. The `waitpid` of nix would fail on a real-time
/// signal.
fn wait_for_tracee(pid: Pid) -> rustix::io::Result<()> {
    let pid = rustix::process::Pid::from_raw(pid.as_raw());
    waitpid(pid, WaitOptions::empty())?;
    Ok(())
}
