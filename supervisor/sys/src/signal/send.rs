//! Sends signals, to other processes and to this one.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use rustix::io::{self, Errno};
use rustix::process::{Pid, getpid};

use super::state::{Action, pending, set_action, set_mask};
use super::{Signal, SignalSet};
use crate::errno::check;

/// The target of `kill` that means the caller's process group.
const OWN_GROUP: i32 = 0;

/// Signals a process whose PID cannot have been reused: this one, or a child that is not reaped.
pub fn send(pid: Pid, signal: Signal) -> io::Result<()> {
    kill(pid.as_raw_pid(), signal)
}

/// Signals a process group. Group 1 is refused, since the kernel would read it as every process.
pub fn send_to_group(group: Pid, signal: Signal) -> io::Result<()> {
    if group.is_init() {
        return Err(Errno::INVAL);
    }
    kill(-group.as_raw_pid(), signal)
}

/// Signals this process's group, even one that has no number in our PID namespace.
pub fn send_to_own_group(signal: Signal) -> io::Result<()> {
    kill(OWN_GROUP, signal)
}

/// Signals the process behind an open `/proc/PID`, and never a successor with the same PID.
pub fn send_by_pidfd(folder: BorrowedFd<'_>, signal: Signal) -> io::Result<()> {
    let no_info = ptr::null::<libc::siginfo_t>();
    // SAFETY: the only pointer may be null. The call is raw for the sake of real-time signals.
    check(unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            folder.as_raw_fd(),
            signal.number(),
            no_info,
            0,
        )
    })?;
    Ok(())
}

/// Calls `kill`. It stays inside this crate because a target of -1 means every process.
pub(crate) fn kill(target: i32, signal: Signal) -> io::Result<()> {
    // SAFETY: no memory is involved. The call is raw for the sake of real-time signals.
    check(unsafe { libc::kill(target, signal.number()) })?;
    Ok(())
}

/// Suspends this process with a job-control signal, and its group too if `with_own_group`.
///
/// Returns `true` once the process is continued, or `false` if the kernel refused to suspend it.
pub fn suspend(signal: Signal, with_own_group: bool) -> bool {
    let target = if with_own_group {
        OWN_GROUP
    } else {
        getpid().as_raw_pid()
    };
    raise_with_default_action(target, signal);
    pending().contains(Signal::CONT)
}

/// Dies of the signal, and returns only if this process cannot.
pub(crate) fn raise_fatally(signal: Signal) {
    raise_with_default_action(getpid().as_raw_pid(), signal);
}

/// Signals a target that includes this process, and lets the default action happen here at once.
fn raise_with_default_action(target: i32, signal: Signal) {
    set_action(signal, Action::Default);
    let _ = kill(target, signal);
    // The signal is delivered in the moment for which it is unblocked.
    set_mask(SignalSet::ALL.without(signal));
    set_mask(SignalSet::ALL);
}
