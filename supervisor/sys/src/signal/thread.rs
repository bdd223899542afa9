//! Starts a thread without disturbing the signal state of a layer.

use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

use super::SignalSet;
use super::state::set_mask;

const STACK_BYTES: usize = 512 * 1024;

/// The C library installs a handler for this signal when it starts its first thread. The command
/// would then lose an "ignored" that it should inherit.
const SETXID: libc::c_int = 33;

/// This has room for the kernel's `sigaction` on every architecture.
type RawAction = [u64; 4];

/// Starts a thread in a process that blocks every signal, and keeps them blocked in both threads.
///
/// The thread must be joined before this process forks a layer or changes its ids.
pub fn spawn_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // A heap of its own would cost a short-lived thread more than its work does.
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and only changes a setting of `malloc`.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    let action = exchange_setxid_action(None);
    // The C library unblocks the two signals that it reserves.
    let spawned = Builder::new().stack_size(STACK_BYTES).spawn(|| {
        set_mask(SignalSet::ALL);
        work()
    });
    set_mask(SignalSet::ALL);
    exchange_setxid_action(Some(&action));
    spawned
}

/// Returns the action for [`SETXID`], and sets one that an earlier call has returned.
fn exchange_setxid_action(new: Option<&RawAction>) -> RawAction {
    let mut old = RawAction::default();
    // The C library refuses this signal, so the call is raw.
    // SAFETY: both buffers are large enough, and `new` is null or was filled in by the kernel.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            SETXID,
            new.map_or(ptr::null(), ptr::from_ref),
            &raw mut old,
            size_of::<u64>(),
        );
    }
    old
}
