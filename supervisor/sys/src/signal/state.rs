//! Saves and restores which signals a process blocks and ignores.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{Signal, SignalSet};

/// The signals that this process began by ignoring. All others still have their default action.
static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);

/// The part of a process's signal handling that survives `exec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalState {
    pub blocked: SignalSet,
    pub ignored: SignalSet,
}

impl SignalState {
    /// Blocks every signal, and returns the state that the caller had set.
    pub fn capture() -> Self {
        let blocked = set_mask(SignalSet::ALL);
        let ignored: SignalSet = Signal::all().filter(|&signal| is_ignored(signal)).collect();
        IGNORED_AT_START.store(ignored.0, Ordering::Relaxed);
        // While CHLD is ignored, the kernel throws exit statuses away.
        set_action(Signal::CHLD, Action::Default);
        Self { blocked, ignored }
    }

    /// Gives this process the state, which may have been captured in another one.
    ///
    /// It makes no system call for a signal that neither process ignores, and allocates nothing.
    pub fn restore(self) {
        let ignored_at_start = SignalSet(IGNORED_AT_START.load(Ordering::Relaxed));
        for signal in Signal::all() {
            if self.ignored.contains(signal) {
                set_action(signal, Action::Ignore);
            } else if ignored_at_start.contains(signal) {
                set_action(signal, Action::Default);
            }
        }
        set_mask(self.blocked);
    }
}

/// What a signal does when it is delivered.
pub(super) enum Action {
    Default,
    Ignore,
}

pub(super) fn set_action(signal: Signal, action: Action) {
    let handler = match action {
        Action::Default => libc::SIG_DFL,
        Action::Ignore => libc::SIG_IGN,
    };
    // SAFETY: neither action runs any code. The call is raw for the sake of real-time signals.
    unsafe { libc::signal(signal.number(), handler) };
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // nix's `sigaction` cannot read an action without setting one.
    // SAFETY: a null action only reads, and all zeroes is a valid `sigaction` if the call fails.
    unsafe {
        libc::sigaction(signal.number(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks exactly these signals, and returns those that were blocked before.
pub(super) fn set_mask(mask: SignalSet) -> SignalSet {
    let mut previous = SignalSet::default();
    // nix goes through the C library, which would drop the two signals that it reserves.
    // SAFETY: both pointers are to live sets of the size given.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &mask.0,
            &mut previous.0,
            size_of::<u64>(),
        );
    }
    previous
}

/// Lets a signal reach this thread. Only the gateway, which never forks, has a handler for one.
pub fn unblock(signal: Signal) {
    set_mask(set_mask(SignalSet::ALL).without(signal));
}

/// Returns the signals that have been sent to this process and are still blocked.
pub fn pending() -> SignalSet {
    let mut pending = SignalSet::default();
    // SAFETY: the pointer is to a live set of the size given. nix does not wrap this call.
    unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending.0, size_of::<u64>()) };
    pending
}
