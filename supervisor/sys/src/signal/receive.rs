//! Reads blocked signals from a descriptor.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signalfd::{self, SfdFlags, SigSet};
use rustix::process::Pid;

use super::Signal;
use crate::error::{Step, StepError};

/// A descriptor that yields the pending signals of whichever process reads it.
///
/// One therefore serves a parent and the children that it forks.
pub struct SignalFd(signalfd::SignalFd);

/// A signal that was read from a [`SignalFd`].
#[derive(Clone, Copy, Debug)]
pub struct ReceivedSignal {
    pub signal: Signal,
    pub origin: Origin,
}

/// The sender of a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A process sent it. One that is outside our namespace has no PID here.
    Process(Option<Pid>),
    /// The kernel sent it for a terminal or a timer.
    Kernel,
    /// The kernel sent it for an event of our own: a change in a child, or in a watched folder.
    Event,
}

impl SignalFd {
    /// Opens a descriptor for every signal. Reading it never blocks.
    pub fn open() -> Result<Self, StepError> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let fd = signalfd::SignalFd::with_flags(&every_signal(), flags)
            .step("open a descriptor for signals")?;
        Ok(Self(fd))
    }

    /// Takes the next pending signal, if there is one.
    pub fn receive(&self) -> Option<ReceivedSignal> {
        let Ok(Some(info)) = self.0.read_signal() else {
            return None;
        };
        let origin = match info.ssi_code {
            libc::SI_KERNEL => Origin::Kernel,
            1.. => Origin::Event,
            _ => Origin::Process(i32::try_from(info.ssi_pid).ok().and_then(Pid::from_raw)),
        };
        let signal = Signal::new(info.ssi_signo as i32)?;
        Some(ReceivedSignal { signal, origin })
    }

    /// Discards every pending signal, and returns whether TERM was among them.
    ///
    /// The inner layers act on no other signal. The launcher forwards those, and one `pkill -HUP`
    /// must not reach the command three times.
    pub fn drain_for_term(&self) -> bool {
        let mut got_term = false;
        while let Some(received) = self.receive() {
            got_term |= received.signal == Signal::TERM;
        }
        got_term
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns the full set. `SigSet::all` would leave out the two signals that the C library reserves.
fn every_signal() -> SigSet {
    type Bytes = [u8; size_of::<libc::sigset_t>()];
    // SAFETY: a `sigset_t` is a plain array of bits, and all of these are initialised.
    unsafe {
        let bits: Bytes = [u8::MAX; size_of::<Bytes>()];
        SigSet::from_sigset_t_unchecked(std::mem::transmute::<Bytes, libc::sigset_t>(bits))
    }
}
