//! The processes in the test's PID namespace, nested namespaces included.

use std::fs;

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use crate::{await_that, await_value, sys};

pub const LAUNCHER: &str = "boundary";
pub const BOUNDARY: &str = "boundary-init";
pub const SUPERVISOR: &str = "boundary-super";

#[derive(Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
}

/// Every process but the test itself, zombies included.
pub fn all() -> Vec<Process> {
    fs::read_dir("/proc")
        .expect("list /proc")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok())
        .filter(|&pid| pid != 1)
        .filter_map(|pid| Stat::from_file(format!("/proc/{pid}/stat")).ok())
        .map(|stat| Process {
            pid: stat.pid,
            parent: stat.ppid,
            group: stat.pgrp,
            name: stat.comm,
            state: stat.state,
        })
        .collect()
}

/// The living processes with this name.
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

#[track_caller]
pub fn signal(pid: i32, signal: i32) {
    sys::kill(pid, signal).expect("signal the process");
}

/// Whether the process blocks or handles the signal. Until it does, a PID 1 is not even told of it.
pub fn listens_for(pid: i32, signal: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status
        .lines()
        .filter_map(|line| {
            line.strip_prefix("SigBlk:")
                .or(line.strip_prefix("SigCgt:"))
        })
        .any(|mask| {
            u64::from_str_radix(mask.trim(), 16).expect("a signal mask") & (1 << (signal - 1)) != 0
        })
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

/// Finds a layer that has not yet taken its name.
pub fn first_child(pid: i32) -> Option<i32> {
    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
        .ok()?
        .split(' ')
        .next()?
        .parse()
        .ok()
}

pub fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
