//! Reads processes from `/proc`.
//!
//! A process is read and signalled through its open `/proc/PID`, which never comes to mean another
//! process. PIDs here are those of the mounted `/proc`, which may belong to an outer namespace.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use boundary_sys::path::names_in;
use boundary_sys::signal;
use boundary_sys::signal::Signal;
use procfs::process::{FDTarget, Stat, Status};
use procfs::{Current, FromRead, LoadAverage};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, openat, statat};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

/// The state that we give to a child that `/proc` hides.
const HIDDEN: char = '?';

/// One process at the moment that it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The process chooses its name, so bytes that are not UTF-8 have been replaced.
    pub name: String,
    pub state: char,
    /// The start time in clock ticks since boot. Together with the PID it identifies the process.
    pub started: u64,
    /// The CPU time of the process and of the children that it has reaped.
    pub cpu_ticks: u64,
    /// This much of `cpu_ticks` was used by the children.
    pub cpu_ticks_of_children: u64,
    pub resident_pages: u64,
    pub threads: i64,
    /// `/proc` lists only processes, but opens the id of any further thread as if it were one.
    pub(super) is_further_thread: bool,
}

impl Process {
    /// Returns whether any thread still runs. The state alone cannot tell, because it shows a
    /// zombie as soon as the first thread has exited.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }

    /// Opens the same process again, unless it is gone or its PID has been reused.
    pub fn reopen(&self) -> Option<ProcessHandle> {
        if self.state == HIDDEN {
            return Some(ProcessHandle::hidden_child(self.pid));
        }
        ProcessHandle::open(self.pid).filter(|handle| handle.process.started == self.started)
    }
}

/// An open process, which can be read and signalled even if its PID is reused.
pub struct ProcessHandle {
    /// A child that `/proc` hides has no folder.
    folder: Option<OwnedFd>,
    pub process: Process,
}

impl ProcessHandle {
    /// Opens a process, unless it is gone or `/proc` hides it.
    pub fn open(pid: i32) -> Option<Self> {
        // `procfs` would open the folder with `O_PATH`, which the kernel does not accept as a pidfd.
        let folder = open_in(CWD, &format!("/proc/{pid}"))?;
        let stat = read_all(open_in(&folder, "stat")?.into())?;
        let stat = Stat::from_read(stat.as_slice()).ok()?;
        let ticks_of_children = stat.cutime.unsigned_abs() + stat.cstime.unsigned_abs();
        let process = Process {
            pid,
            parent: stat.ppid,
            group: stat.pgrp,
            session: stat.session,
            name: stat.comm,
            state: stat.state,
            started: stat.starttime,
            cpu_ticks: stat.utime + stat.stime + ticks_of_children,
            cpu_ticks_of_children: ticks_of_children,
            resident_pages: stat.rss,
            threads: stat.num_threads,
            is_further_thread: stat.exit_signal == Some(-1),
        };
        Some(Self {
            folder: Some(folder),
            process,
        })
    }

    /// Stands in for a child of ours that `hidepid` hides. Its PID is as safe as a handle, because
    /// it cannot be reused until we reap the child.
    pub(super) fn hidden_child(pid: i32) -> Self {
        let process = Process {
            pid,
            parent: getpid().as_raw_nonzero().get(),
            group: 0,
            session: 0,
            name: "?".into(),
            state: HIDDEN,
            started: 0,
            cpu_ticks: 0,
            cpu_ticks_of_children: 0,
            resident_pages: 0,
            threads: 1,
            is_further_thread: false,
        };
        Self {
            folder: None,
            process,
        }
    }

    /// Sends a signal, and ignores a process that is gone or that we may not signal.
    pub fn signal(&self, signal: Signal) {
        if self.signal_through_folder(signal) || is_foreign() {
            return;
        }
        // Before Linux 5.1 and under some system-call filters, all that is left is the PID. It is
        // still this process's if the folder shows that the process has not been reaped.
        if !self.is_reaped()
            && let Some(pid) = Pid::from_raw(self.process.pid)
        {
            let _ = signal::send(pid, signal);
        }
    }

    /// Returns `false` if the signal has to be sent by PID instead.
    fn signal_through_folder(&self, signal: Signal) -> bool {
        let Some(folder) = &self.folder else {
            return false;
        };
        let sent = signal::send_by_pidfd(folder.as_fd(), signal);
        !matches!(sent, Err(Errno::NOSYS | Errno::PERM))
    }

    /// Reads the kernel's list of children, which exists only if [`lists_children`] says so.
    pub fn children(&self) -> Vec<i32> {
        let mut children = Vec::new();
        for thread in self.thread_ids() {
            if let Some(list) = self.read(&format!("task/{thread}/children")) {
                children.extend(split_pids(&list));
            }
        }
        children
    }

    /// Counts how often the threads have gone to sleep. Returns `None` if one is busy: running,
    /// waiting for a disk, or waiting for room in a pipe.
    pub(crate) fn sleep_count(&self) -> Option<u64> {
        let mut count = 0;
        for thread in self.thread_ids() {
            // `Task::status` would fail on a thread whose name is not UTF-8.
            let Some(text) = self.read(&format!("task/{thread}/status")) else {
                continue;
            };
            // An emulated `/proc` may lack fields, and then the thread is not known to be idle.
            let status = Status::from_read(text.as_bytes()).ok()?;
            if status.state.starts_with(['R', 'D']) || self.may_be_writing(thread) {
                return None;
            }
            count += status.voluntary_ctxt_switches.unwrap_or(0);
        }
        Some(count)
    }

    fn may_be_writing(&self, thread: i32) -> bool {
        let Some(function) = self.read(&format!("task/{thread}/wchan")) else {
            return false;
        };
        // A thread that has only just gone to sleep can still be on the run queue, and the kernel
        // then shows 0 in place of the function that it waits in.
        function == "0" || function.contains("pipe_write")
    }

    fn is_reaped(&self) -> bool {
        let Some(folder) = &self.folder else {
            return false;
        };
        let stat = statat(folder, "stat", AtFlags::empty());
        matches!(stat, Err(Errno::NOENT | Errno::SRCH))
    }

    /// Opens the same process for the parsers of `procfs`, unless it is gone or `/proc` hides it.
    pub(crate) fn reopen_with_procfs(&self) -> Option<procfs::process::Process> {
        let reopened = procfs::process::Process::new(self.process.pid).ok()?;
        if self.folder.is_none() || self.is_reaped() {
            return None;
        }
        Some(reopened)
    }

    /// Opens a file in the process's folder.
    pub(crate) fn open_file(&self, name: &str) -> Option<File> {
        open_in(self.folder.as_ref()?, name).map(File::from)
    }

    /// Reads a file in the process's folder, and replaces bytes that are not UTF-8.
    pub fn read(&self, name: &str) -> Option<String> {
        let bytes = read_all(self.open_file(name)?)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Lists the descriptors that have a path, or returns `None` if we may not see them.
    pub(super) fn open_files(&self) -> Option<Vec<(i32, PathBuf)>> {
        let mut files = Vec::new();
        let mut has_seen_any = false;
        for descriptor in self.reopen_with_procfs()?.fd().ok()?.flatten() {
            has_seen_any = true;
            if let FDTarget::Path(path) = descriptor.target {
                files.push((descriptor.fd, path));
            }
        }
        if has_seen_any { Some(files) } else { None }
    }

    /// Lists the threads, including a first one that has exited.
    pub fn thread_ids(&self) -> Vec<i32> {
        let Some(folder) = &self.folder else {
            return Vec::new();
        };
        if self.process.threads <= 1 {
            return vec![self.process.pid];
        }
        numbers_in(folder, "task")
    }
}

/// Lists the processes or threads in a folder of `/proc`.
fn numbers_in(parent: impl AsFd, name: &str) -> Vec<i32> {
    let mut numbers = Vec::new();
    if let Some(folder) = open_in(parent, name) {
        for name in names_in(folder).unwrap_or_default() {
            if let Some(Ok(number)) = name.to_str().map(str::parse) {
                numbers.push(number);
            }
        }
    }
    numbers
}

fn open_in(folder: impl AsFd, name: &str) -> Option<OwnedFd> {
    openat(folder, name, OFlags::CLOEXEC, Mode::empty()).ok()
}

fn read_all(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    // `take` hides that this is a file, which saves two calls that would ask for a size that
    // `/proc` does not know.
    file.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Splits a list of children.
///
/// `Task::children` is avoided because it starts with reads of a few bytes. The kernel resumes the
/// list by position, so each further read skips a child if an earlier one has been reaped.
fn split_pids(list: &str) -> Vec<i32> {
    list.split_ascii_whitespace()
        .filter_map(|pid| pid.parse().ok())
        .collect()
}

/// Reads every process that `/proc` shows.
pub fn all() -> impl Iterator<Item = Process> {
    let mut processes = Vec::new();
    for pid in numbers_in(CWD, "/proc") {
        if let Some(handle) = ProcessHandle::open(pid) {
            processes.push(handle.process);
        }
    }
    processes.into_iter()
}

/// Returns the PID that our namespace gave out last.
pub(super) fn newest_pid() -> Option<i32> {
    if is_foreign() {
        return None;
    }
    LoadAverage::current().ok()?.latest_pid.try_into().ok()
}

/// Returns whether the kernel was built to list each thread's children.
pub fn lists_children() -> bool {
    static ANSWER: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    *ANSWER
}

/// Lists the children of one of our layers. A layer has a single thread, so one list holds all.
pub(super) fn children_of_layer(pid: i32) -> Vec<i32> {
    let file = File::open(format!("/proc/{pid}/task/{pid}/children"));
    let list = file.ok().and_then(read_all).unwrap_or_default();
    split_pids(&String::from_utf8_lossy(&list))
}

/// Returns our PID in `/proc`, or `None` if no `/proc` that shows us is mounted.
pub fn own_pid() -> Option<i32> {
    // Every run asks this, and `Process::myself` would also open the folder and look up the
    // kernel's version.
    let target = std::fs::read_link("/proc/self").ok()?;
    target.to_str()?.parse().ok()
}

/// Returns whether `/proc` belongs to an outer namespace, as it does after `unshare --pid` alone.
pub fn is_foreign() -> bool {
    own_pid() != Some(getpid().as_raw_nonzero().get())
}

/// Returns the PID in `/proc` of a child that we have not reaped.
pub fn translate(child: Pid) -> Option<i32> {
    if !is_foreign() {
        return Some(child.as_raw_nonzero().get());
    }
    // `procfs` has no parser for `fdinfo`.
    let pidfd = pidfd_open(child, PidfdFlags::empty()).ok()?;
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    let pid = info.lines().find_map(|line| line.strip_prefix("Pid:"))?;
    pid.trim().parse().ok()
}
