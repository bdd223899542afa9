//! Inspects and signals the processes in the test's PID namespace and in those nested in it.

use procfs::process as proc;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use crate::{await_that, await_value, sys};

/// The process name of the launcher, which is the outermost layer.
pub const LAUNCHER: &str = "boundary";
/// The process name of the boundary, which is the middle layer.
pub const BOUNDARY: &str = "boundary-init";
/// The process name of the supervisor, which is the innermost layer.
pub const SUPERVISOR: &str = "boundary-super";

/// A snapshot of one process.
#[derive(Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
}

/// Returns every process except the test itself, including zombies.
pub fn all() -> Vec<Process> {
    let mut processes = Vec::new();
    // A process may vanish at any point of the scan.
    for process in proc::all_processes().expect("list /proc").flatten() {
        if process.pid == 1 {
            continue;
        }
        let Ok(stat) = process.stat() else { continue };
        processes.push(Process {
            pid: stat.pid,
            parent: stat.ppid,
            group: stat.pgrp,
            name: stat.comm,
            state: stat.state,
        });
    }
    processes
}

/// Returns the living processes with this name.
pub fn named(name: &str) -> Vec<Process> {
    all()
        .into_iter()
        .filter(|process| process.name == name && process.state != 'Z')
        .collect()
}

/// Waits for a process with this name, and returns the PID of the oldest.
#[track_caller]
pub fn await_named(name: &str) -> i32 {
    await_value(name, || Some(named(name).first()?.pid))
}

/// Sends a signal to one process, and fails the test if the process is gone.
#[track_caller]
pub fn signal(pid: i32, signal: i32) {
    sys::kill(pid, signal).expect("signal the process");
}

/// Sends a signal to each process of this name, the newest first. One that ends meanwhile is skipped.
pub fn signal_all(name: &str, signal: i32) {
    for process in named(name).iter().rev() {
        let _ = sys::kill(process.pid, signal);
    }
}

/// Returns whether the process blocks or handles the signal. Until a PID 1 does either, the kernel
/// discards the signal.
pub fn listens_for(pid: i32, signal: i32) -> bool {
    let Ok(status) = proc::Process::new(pid).and_then(|process| process.status()) else {
        return false;
    };
    (status.sigblk | status.sigcgt) & (1 << (signal - 1)) != 0
}

/// Reaps orphans, as any init would, until nothing is left.
#[track_caller]
pub fn await_none() {
    await_that("every process to end", || {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => return false,
                Err(error) => return error == Errno::CHILD,
            }
        }
    });
}

/// Returns the children of a process's main thread, the oldest first.
pub fn children(pid: i32) -> Vec<i32> {
    let listed = proc::Process::new(pid).and_then(|it| it.task_main_thread()?.children());
    let pids = listed.unwrap_or_default();
    pids.into_iter().map(u32::cast_signed).collect()
}

/// Returns whether the process exists and is not a zombie.
pub fn is_alive(pid: i32) -> bool {
    match proc::Process::new(pid).and_then(|process| process.stat()) {
        Ok(stat) => stat.state != 'Z',
        Err(_) => false,
    }
}
