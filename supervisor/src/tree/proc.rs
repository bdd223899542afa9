//! Processes as `/proc` shows them.
//!
//! A process is read and signalled through its open `/proc/PID`, which never comes to mean another process. PIDs here
//! are those of the `/proc` that is mounted, which may belong to an outer namespace.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::fs::{self, Dir, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::Arg;
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

use boundary_sys::signal::Signal;
use boundary_sys::signals;

const HIDDEN: char = '?';
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// One process at the moment that it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub name: String,
    pub state: char,
    /// In clock ticks since boot. With the PID, it identifies the process.
    pub started: u64,
    /// Its own and that of the children that it has reaped.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
    pub threads: i64,
}

impl Process {
    /// A process whose first thread has exited shows as a zombie while the others run on.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }

    /// The same process as it is now, unless it is gone.
    pub fn reopen(&self) -> Option<ProcessHandle> {
        match self.state {
            HIDDEN => Some(ProcessHandle::hidden_child(self.pid)),
            _ => ProcessHandle::open(self.pid)
                .filter(|handle| handle.process.started == self.started),
        }
    }
}

pub struct ProcessHandle {
    /// There is none for a child that `/proc` hides.
    folder: Option<OwnedFd>,
    pub process: Process,
}

impl ProcessHandle {
    pub fn open(pid: i32) -> Option<Self> {
        let folder = fs::open(
            format!("/proc/{pid}"),
            READ | OFlags::DIRECTORY,
            Mode::empty(),
        )
        .ok()?;
        let stat = read_stat(&folder, "stat")?;
        let process = Process {
            pid,
            parent: stat.ppid,
            group: stat.pgrp,
            session: stat.session,
            state: stat.state,
            started: stat.starttime,
            cpu_ticks: stat.utime
                + stat.stime
                + stat.cutime.unsigned_abs()
                + stat.cstime.unsigned_abs(),
            resident_pages: stat.rss,
            threads: stat.num_threads,
            name: stat.comm,
        };
        Some(Self {
            folder: Some(folder),
            process,
        })
    }

    /// A child of ours that `hidepid` keeps from us. Until we reap it, its PID is as good as a handle.
    pub fn hidden_child(pid: i32) -> Self {
        let (parent, name) = (getpid().as_raw_nonzero().get(), "?".into());
        let (group, session, started, cpu_ticks, resident_pages) = Default::default();
        let process = Process {
            pid,
            parent,
            group,
            session,
            name,
            state: HIDDEN,
            started,
            cpu_ticks,
            resident_pages,
            threads: 1,
        };
        Self {
            folder: None,
            process,
        }
    }

    pub fn signal(&self, signal: Signal) {
        // Before Linux 5.1, and under some system-call filters, only the PID that was just verified is left.
        if let Err(Errno::NOSYS | Errno::PERM) =
            self.folder.as_ref().map_or(Err(Errno::PERM), |folder| {
                signals::send_by_pidfd(folder.as_fd(), signal)
            })
            && !is_foreign()
            && let Some(pid) = Pid::from_raw(self.process.pid)
        {
            let _ = signals::send(pid, signal);
        }
    }

    /// The kernel's own list, which not every kernel is built with: see [`lists_children`].
    pub fn children(&self) -> Vec<i32> {
        let lists = self
            .threads()
            .into_iter()
            .filter_map(|thread| self.read(&format!("task/{thread}/children")));
        pids_in(&lists.collect::<String>())
    }

    /// How often its threads have gone to sleep, or `None` if one is running, waiting for a disk, or waiting for room
    /// in a pipe.
    pub fn naps(&self) -> Option<u64> {
        let naps_of = |thread| {
            let Some(status) = self.read(&format!("task/{thread}/status")) else {
                return Some(0);
            };
            let field = |name| {
                status
                    .lines()
                    .find_map(|line| line.strip_prefix(name))
                    .map(str::trim)
            };
            let is_busy = field("State:").is_some_and(|state| state.starts_with(['R', 'D']))
                || self
                    .read(&format!("task/{thread}/wchan"))
                    .is_some_and(may_be_writing);
            (!is_busy).then(|| {
                field("voluntary_ctxt_switches:")
                    .and_then(|count| count.parse().ok())
                    .unwrap_or(0)
            })
        };
        self.threads().into_iter().map(naps_of).sum()
    }

    pub fn read(&self, name: &str) -> Option<String> {
        read(self.folder.as_ref()?, name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn threads(&self) -> Vec<i32> {
        let folder = self.folder.as_ref().filter(|_| self.process.threads > 1);
        folder.map_or_else(
            || vec![self.process.pid],
            |folder| numbered_entries(folder, "task"),
        )
    }
}

fn read(folder: impl AsFd, name: impl Arg) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    // `take` hides the file's type, and with it two calls that would ask for a size that `/proc` does not know.
    File::from(fs::openat(folder, name, READ, Mode::empty()).ok()?)
        .take(u64::MAX)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

fn read_stat(folder: impl AsFd, name: impl Arg) -> Option<Stat> {
    Stat::from_read(read(folder, name)?.as_slice()).ok()
}

fn numbered_entries(folder: impl AsFd, name: &str) -> Vec<i32> {
    let entries =
        fs::openat(folder, name, READ | OFlags::DIRECTORY, Mode::empty()).and_then(Dir::new);
    let entries = entries.into_iter().flatten().map_while(Result::ok);
    entries
        .filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok())
        .collect()
}

/// Every process that `/proc` shows.
pub fn all() -> impl Iterator<Item = Process> {
    numbered_entries(fs::CWD, "/proc")
        .into_iter()
        .filter_map(ProcessHandle::open)
        .map(|handle| handle.process)
}

/// The PID that our namespace gave out last.
pub fn newest_pid() -> Option<i32> {
    let load = read(fs::CWD, c"/proc/loadavg").filter(|_| !is_foreign())?;
    String::from_utf8_lossy(&load)
        .split_ascii_whitespace()
        .last()?
        .parse()
        .ok()
}

pub fn lists_children() -> bool {
    static ANSWER: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    *ANSWER
}

/// The children of one of our layers, which has a single thread.
pub fn children_of_layer(pid: i32) -> Vec<i32> {
    pids_in(&String::from_utf8_lossy(
        &read(fs::CWD, format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default(),
    ))
}

/// A thread that has only just gone to sleep can still be on the run queue, and the kernel then does not say where.
fn may_be_writing(waits_in: String) -> bool {
    waits_in == "0" || waits_in.contains("pipe_write")
}

fn pids_in(list: &str) -> Vec<i32> {
    list.split_ascii_whitespace()
        .filter_map(|pid| pid.parse().ok())
        .collect()
}

/// Our PID in `/proc`, or `None` if no `/proc` that shows us is mounted.
pub fn own_pid() -> Option<i32> {
    fs::readlink(c"/proc/self", Vec::new())
        .ok()?
        .to_str()
        .ok()?
        .parse()
        .ok()
}

/// Whether `/proc` belongs to an outer namespace, as it does after `unshare --pid` alone.
pub fn is_foreign() -> bool {
    own_pid() != Some(getpid().as_raw_nonzero().get())
}

/// The PID in `/proc` of a child that we have not reaped.
pub fn translate(child: Pid) -> Option<i32> {
    if !is_foreign() {
        return Some(child.as_raw_nonzero().get());
    }
    let pidfd = pidfd_open(child, PidfdFlags::empty()).ok()?;
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    info.lines()
        .find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
}
