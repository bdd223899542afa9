//! The system calls that have no safe wrapper.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::UnshareFlags;

/// Runs `step` in the forked child. It may make system calls only: no allocation and no locks.
pub fn before_exec(
    command: &mut Command,
    step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: this module is private, and every step in the crate keeps to the rule above.
    unsafe { command.pre_exec(step) };
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only a descriptor table of its own could invalidate what this thread holds.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Undoes `nohup` and `&`, whose ignored signals every workload would inherit.
pub fn stop_ignoring_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Takes any signal's number, real-time ones included.
pub fn kill(pid: i32, signal: i32) -> io::Result<()> {
    assert!(pid > 1, "a test signals one process at a time");
    // SAFETY: the call touches no memory.
    check(unsafe { libc::kill(pid, signal) }.into())
}

pub enum Ptrace {
    Seize { options: i32 },
    Interrupt,
    Detach,
}

pub fn ptrace(pid: i32, request: Ptrace) -> io::Result<()> {
    let (request, data) = match request {
        Ptrace::Seize { options } => (libc::PTRACE_SEIZE, options as usize),
        Ptrace::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Ptrace::Detach => (libc::PTRACE_DETACH, 0),
    };
    // SAFETY: none of these requests reads or writes memory.
    check(unsafe { libc::ptrace(request, pid, 0_usize, data) })
}

fn check(result: libc::c_long) -> io::Result<()> {
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
