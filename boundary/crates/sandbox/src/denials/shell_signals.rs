//! Keeps the observation from changing what a shell script does.
//!
//! A signal interrupts a call that waits for the helper, even one like `stat`, which nothing can
//! interrupt otherwise. Dash and busybox do not ask for such calls to be restarted after CHLD, so
//! `[ -f file ]` would be false whenever a job ended just then. We ask for it in their place. They
//! wait for jobs in calls that are never restarted, so that changes nothing else.

use std::io::IoSlice;

use boundary_sys::seccomp_listener::Call;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::unistd::Pid;

use super::attempt::read_memory;

const SHELLS: [&str; 4] = ["ash", "busybox", "dash", "sh"];
/// The kernel's `struct sigaction` has the handler first, and then the flags.
const FLAGS_OFFSET: u64 = 8;

/// Adds `SA_RESTART` to a shell's call of `sigaction` for CHLD, in the C library's copy of its argument.
pub(super) fn restart_calls_after_child(call: &Call) {
    let program = std::fs::read_link(format!("/proc/{}/exe", call.thread)).unwrap_or_default();
    if !SHELLS.iter().any(|shell| program.ends_with(shell)) {
        return;
    }
    let address = call.arguments[1].wrapping_add(FLAGS_OFFSET);
    let Ok(flags) = read_memory(call, address, size_of::<u64>()).try_into() else {
        return;
    };
    let flags = (u64::from_ne_bytes(flags) | libc::SA_RESTART as u64).to_ne_bytes();
    let remote = RemoteIoVec {
        base: address as usize,
        len: flags.len(),
    };
    let _ = process_vm_writev(
        Pid::from_raw(call.thread as i32),
        &[IoSlice::new(&flags)],
        &[remote],
    );
}
