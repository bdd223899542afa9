//! Names, blocks, receives and sends signals.
//!
//! No layer ever installs a handler. Every signal is blocked before the first fork and read from a
//! descriptor, so none is lost to PID 1's immunity, and none interrupts anything.
//!
//! The command can be sent, and can inherit a mask with, any signal from 1 to 64. nix's `Signal`
//! has no real-time signals, and the C library drops from a mask the two that it reserves. That is
//! why this module has types of its own, and makes most of its calls raw.

mod number;
mod receive;
mod send;
mod set;
mod state;
mod thread;

pub use self::number::{Signal, UnknownSignal};
pub use self::receive::{Origin, ReceivedSignal, SignalFd};
pub(crate) use self::send::{kill, raise_fatally};
pub use self::send::{send, send_by_pidfd, send_to_group, send_to_own_group, suspend};
pub use self::set::SignalSet;
pub use self::state::{SignalState, pending, unblock};
pub use self::thread::spawn_thread;
