//! Signals by name and number, the real-time ones included.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A signal from 1 to 64. In text it is its name without `SIG`: `TERM`, `RTMIN+3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct Signal(i32);

/// The first real-time signal as glibc and the shells count. The two below it belong to the C library.
const RTMIN: i32 = 34;
const RTMAX: i32 = 64;

macro_rules! named_signals {
    ($($name:ident = $number:ident),*) => {
        impl Signal {
            $(#[doc = concat!("`", stringify!($number), "`")] pub const $name: Self = Self(libc::$number);)*
        }
        const NAMES: &[(&str, Signal)] = &[$((stringify!($name), Signal::$name)),*];
    };
}

// Aliases come last, so that a signal is printed by its usual name.
named_signals! {
    HUP = SIGHUP, INT = SIGINT, QUIT = SIGQUIT, ILL = SIGILL, TRAP = SIGTRAP, ABRT = SIGABRT, BUS = SIGBUS,
    FPE = SIGFPE, KILL = SIGKILL, USR1 = SIGUSR1, SEGV = SIGSEGV, USR2 = SIGUSR2, PIPE = SIGPIPE, ALRM = SIGALRM,
    TERM = SIGTERM, STKFLT = SIGSTKFLT, CHLD = SIGCHLD, CONT = SIGCONT, STOP = SIGSTOP, TSTP = SIGTSTP,
    TTIN = SIGTTIN, TTOU = SIGTTOU, URG = SIGURG, XCPU = SIGXCPU, XFSZ = SIGXFSZ, VTALRM = SIGVTALRM,
    PROF = SIGPROF, WINCH = SIGWINCH, IO = SIGIO, PWR = SIGPWR, SYS = SIGSYS,
    IOT = SIGABRT, CLD = SIGCHLD, POLL = SIGIO
}

impl Signal {
    /// The signal with this number, if there is one.
    pub fn new(number: i32) -> Option<Self> {
        (1..=RTMAX).contains(&number).then_some(Self(number))
    }

    /// Every signal, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..=RTMAX).map(Self)
    }

    /// Its number on this machine.
    pub fn number(self) -> i32 {
        self.0
    }

    /// Whether a process can block, ignore or handle it.
    pub fn is_catchable(self) -> bool {
        !matches!(self, Self::KILL | Self::STOP)
    }

    /// What must follow it as a stop signal, so that a suspended process can act on it.
    pub fn follow_up(self) -> Option<Self> {
        (!matches!(self, Self::CONT | Self::STOP | Self::KILL)).then_some(Self::CONT)
    }

    /// Whether a terminal suspends jobs with it.
    pub fn is_job_control(self) -> bool {
        matches!(self, Self::TSTP | Self::TTIN | Self::TTOU)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMES.iter().find(|(_, signal)| signal == self), self.0) {
            (Some((name, _)), _) => out.write_str(name),
            (None, RTMIN) => out.write_str("RTMIN"),
            (None, number) if number > RTMIN => write!(out, "RTMIN+{}", number - RTMIN),
            (None, number) => write!(out, "{number}"),
        }
    }
}

/// The text names no signal.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a signal; write it like TERM, SIGTERM, 15 or RTMIN+3")]
pub struct UnknownSignal;

impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(text: &str) -> Result<Self, UnknownSignal> {
        let digits = |text: &str| {
            text.parse::<u8>()
                .ok()
                .filter(|_| !text.starts_with('+'))
                .map(i32::from)
        };
        let offset = |text: &str, sign| {
            if text.is_empty() {
                Some(0)
            } else {
                digits(text.strip_prefix(sign)?)
            }
        };
        let upper = text.to_ascii_uppercase();
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        let number = if let Some(rest) = name.strip_prefix("RTMIN") {
            offset(rest, '+').map(|offset| RTMIN + offset)
        } else if let Some(rest) = name.strip_prefix("RTMAX") {
            offset(rest, '-')
                .map(|offset| RTMAX - offset)
                .filter(|&number| number >= RTMIN)
        } else {
            NAMES
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, signal)| signal.0)
                .or_else(|| digits(text))
        };
        number.and_then(Self::new).ok_or(UnknownSignal)
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.to_string()
    }
}

impl TryFrom<String> for Signal {
    type Error = UnknownSignal;

    fn try_from(text: String) -> Result<Self, UnknownSignal> {
        text.parse()
    }
}

/// A set of signals, laid out as the kernel's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const ALL: Self = Self(u64::MAX);

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::bit(signal) != 0
    }

    #[must_use]
    pub fn without(self, signal: Signal) -> Self {
        Self(self.0 & !Self::bit(signal))
    }

    fn bit(signal: Signal) -> u64 {
        1 << (signal.0 - 1)
    }
}

impl FromIterator<Signal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = Signal>>(signals: I) -> Self {
        Self(
            signals
                .into_iter()
                .fold(0, |set, signal| set | Self::bit(signal)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_survives_being_written_and_read() {
        for signal in Signal::all() {
            assert_eq!(signal.to_string().parse(), Ok(signal));
        }
    }

    #[test]
    fn usual_spellings_are_read() {
        for (text, number) in [
            ("TERM", 15),
            ("SIGTERM", 15),
            ("term", 15),
            ("15", 15),
            ("RTMIN+3", 37),
            ("rtmax-1", 63),
        ] {
            assert_eq!(text.parse().map(Signal::number), Ok(number), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", "0", "65", "-9", "+9", "SIG", "SIG15", "TERM ", "RTMIN+31", "RTMIN-1", "RTMIN++1",
            "RTMAX-31",
        ] {
            assert_eq!(text.parse::<Signal>(), Err(UnknownSignal), "{text}");
        }
    }
}
