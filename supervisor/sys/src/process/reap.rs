//! Collects the exit statuses and the resource usage of children.
//!
//! The waits are rustix's, because nix's `WaitStatus` cannot hold a real-time signal.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, getpid, wait, waitid};

use crate::exit::Exit;
use crate::signal::{self, Signal};

/// Makes a wait include the children that send no CHLD when they end.
pub(super) const ALL_CHILDREN: WaitOptions =
    WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());

/// The most events that one call reports. Children can end as fast as they are reaped, and the
/// caller has deadlines to keep.
const BATCH_SIZE: usize = 2048;

/// A change in the state of a child.
#[derive(Clone, Copy)]
pub enum ChildEvent {
    /// The child has ended, and is now reaped.
    Ended(Pid, Exit),
    /// The child was suspended by this signal.
    Suspended(Pid, Signal),
}

impl ChildEvent {
    fn new(pid: Pid, status: WaitStatus) -> Self {
        let signal = |number| Signal::new(number).unwrap_or(Signal::KILL);
        if let Some(number) = status.stopping_signal() {
            Self::Suspended(pid, signal(number))
        } else if let Some(number) = status.terminating_signal() {
            Self::Ended(pid, Exit::Signal(signal(number)))
        } else {
            Self::Ended(pid, Exit::Code(libc::WEXITSTATUS(status.as_raw()) as u8))
        }
    }
}

/// Calls `on_event` for the children that have ended or been suspended, without waiting.
///
/// Returns whether no child is left.
pub fn reap_children(mut on_event: impl FnMut(ChildEvent)) -> bool {
    for _ in 0..BATCH_SIZE {
        match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | ALL_CHILDREN) {
            Ok(Some((pid, status))) => on_event(ChildEvent::new(pid, status)),
            Ok(None) => return false,
            Err(_) => return true,
        }
    }
    // More children may be waiting, so this makes the caller's next poll end at once.
    let _ = signal::send(getpid(), Signal::CHLD);
    false
}

/// Returns whether a child has ended and waits to be reaped, which this does not do.
pub fn has_ended(child: Pid) -> bool {
    waits_to_be_reaped(WaitId::Pid(child))
}

/// Returns the same of any child.
pub fn has_ended_child() -> bool {
    waits_to_be_reaped(WaitId::All)
}

fn waits_to_be_reaped(children: WaitId) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(children, options), Ok(Some(_)))
}

/// Returns the CPU time of all reaped descendants, and the peak resident bytes of the largest.
pub fn usage_of_children() -> (Duration, u64) {
    let Ok(usage) = getrusage(UsageWho::RUSAGE_CHILDREN) else {
        return (Duration::ZERO, 0);
    };
    let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
    let cpu_time = duration(usage.user_time()) + duration(usage.system_time());
    (cpu_time, usage.max_rss() as u64 * 1024)
}
