//! Sets of signals.

use serde::{Deserialize, Serialize};

use super::Signal;

/// A set of signals, laid out as the kernel's own: signal `n` is bit `n - 1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// Every signal, with the two that the C library reserves.
    pub const ALL: Self = Self(u64::MAX);

    /// HUP, INT, QUIT and TERM, by which a user asks a program to end.
    pub const TERMINATING: Self =
        Self(bit(Signal::HUP) | bit(Signal::INT) | bit(Signal::QUIT) | bit(Signal::TERM));

    /// Returns whether the signal is in the set.
    pub fn contains(self, signal: Signal) -> bool {
        self.0 & bit(signal) != 0
    }

    /// Returns the set less this signal.
    #[must_use]
    pub fn without(self, signal: Signal) -> Self {
        Self(self.0 & !bit(signal))
    }
}

impl FromIterator<Signal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = Signal>>(signals: I) -> Self {
        let mut bits = 0;
        for signal in signals {
            bits |= bit(signal);
        }
        Self(bits)
    }
}

const fn bit(signal: Signal) -> u64 {
    1 << (signal.number() - 1)
}
