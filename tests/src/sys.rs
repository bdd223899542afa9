//! Wraps the system calls that have no safe wrapper elsewhere.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{self, SigHandler, Signal};
use rustix::thread::UnshareFlags;

/// Runs `step` in the forked child. It may make system calls only: no allocation and no locks.
pub(crate) fn before_exec(
    command: &mut Command,
    step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: this module is private, and every step in the crate keeps to the rule above.
    unsafe { command.pre_exec(step) };
}

/// Moves the calling thread into new namespaces.
pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only a descriptor table of its own could invalidate what this thread holds.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Undoes `nohup` and `&`, whose ignored signals every workload would inherit.
pub(crate) fn stop_ignoring_signals() {
    for ignored in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
        // SAFETY: no handler is installed.
        unsafe { signal::signal(ignored, SigHandler::SigDfl) }.expect("reset a signal");
    }
}

/// Sends a signal by its number. The `Signal` type of nix cannot hold a real-time signal.
pub(crate) fn kill(pid: i32, signal: i32) -> io::Result<()> {
    assert!(pid > 1, "a test signals one process at a time");
    // SAFETY: the call touches no memory.
    nix::Error::result(unsafe { libc::kill(pid, signal) })?;
    Ok(())
}
