//! Holds the commands of a live boundary still, so that its workspace can be read at one instant.
//!
//! A helper traces their threads. Unlike STOP, that is invisible to their parents, and it ends by
//! itself however the helper ends. A thread that is being debugged cannot be paused.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use boundary_sys::signal::SignalSet;
use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use procfs::process::{Process, Task};
use rustix::process::setpgid;
use rustix::thread::CapabilitySet;

use crate::runtime::helper_process::{HelperProcess, ParentLink};

/// A thread that is busy in the kernel gets this long to come to rest.
const MAX_WAIT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_micros(300);
/// This often the helper looks whether the commands are being stopped.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The commands run on when this is dropped.
pub(crate) struct Pause {
    _helper: HelperProcess,
}

impl Pause {
    /// Pauses the commands in the PID namespace that has this inode number, as far as it can.
    pub(crate) fn begin(pid_namespace: u64) -> Result<Self, StepError> {
        let (mut reader, writer) = std::io::pipe().step("make a pipe")?;
        let helper = HelperProcess::start(&[writer.as_fd()], |parent| {
            // The helper must still notice a stop if the user suspends its parent.
            let _ = setpgid(None, None);
            let paused = pause_all(pid_namespace);
            let _ = rustix::io::write(&writer, b".");
            hold(&paused, parent);
        })?;
        drop(writer);
        let _ = reader.read(&mut [0]);
        Ok(Self { _helper: helper })
    }
}

/// Returns the processes that are at rest.
fn pause_all(pid_namespace: u64) -> Vec<i32> {
    let deadline = Instant::now() + MAX_WAIT;
    let mut is_traced = BTreeMap::new();
    loop {
        let (mut paused, mut is_complete) = (Vec::new(), true);
        for process in commands_in(pid_namespace) {
            for thread in process.tasks().into_iter().flatten().flatten() {
                match is_traced.get(&thread.tid) {
                    Some(false) => {}
                    Some(true) => match thread.stat().map(|stat| stat.state) {
                        Ok('t') if thread.tid == process.pid => paused.push(process.pid),
                        Ok('t' | 'Z' | 'X') | Err(_) => {}
                        Ok(state) => is_complete &= state == 'D' && waits_for_vfork(&thread),
                    },
                    None => {
                        let id = Pid::from_raw(thread.tid);
                        let is_seized = ptrace::seize(id, ptrace::Options::empty()).is_ok();
                        is_traced.insert(thread.tid, is_seized && ptrace::interrupt(id).is_ok());
                        is_complete = false;
                    }
                }
            }
        }
        if is_complete || Instant::now() > deadline {
            return paused;
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

/// Our own layers in the namespace must go on keeping their deadlines. Only they have SYS_ADMIN.
fn commands_in(pid_namespace: u64) -> impl Iterator<Item = Process> {
    let processes = procfs::process::all_processes().into_iter().flatten();
    processes.flatten().filter(move |process| {
        let namespace = rustix::fs::stat(format!("/proc/{}/ns/pid", process.pid));
        namespace.is_ok_and(|stat| stat.st_ino == pid_namespace)
            && process
                .status()
                .is_ok_and(|status| status.capprm & CapabilitySet::SYS_ADMIN.bits() == 0)
    })
}

/// Such a thread cannot come to rest while its child is paused, and cannot do anything either.
fn waits_for_vfork(thread: &Task) -> bool {
    let path = format!("/proc/{}/task/{}/syscall", thread.pid, thread.tid);
    let call = std::fs::read_to_string(path).unwrap_or_default();
    match call
        .split(' ')
        .next()
        .and_then(|number| number.parse().ok())
    {
        Some(libc::SYS_clone) => true,
        #[cfg(target_arch = "x86_64")]
        Some(libc::SYS_vfork) => true,
        _ => false,
    }
}

/// Waits for the parent's end, or for a stop, which a paused process could not take part in.
fn hold(paused: &[i32], parent: &ParentLink) {
    let SignalSet(stop_mask) = SignalSet::TERMINATING;
    let is_undisturbed = |&pid: &i32| {
        let status = Process::new(pid).and_then(|process| process.status());
        status.is_ok_and(|status| status.state.starts_with('t') && status.shdpnd & stop_mask == 0)
    };
    loop {
        let deadline = Instant::now() + STOP_CHECK_INTERVAL;
        let ready = Poll::default().read(parent).until(deadline).wait();
        if ready.has(parent) || !paused.iter().all(is_undisturbed) {
            return;
        }
    }
}
