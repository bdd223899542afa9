//! Converts between the names and numbers of signals, the real-time ones included.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A signal from 1 to 64. In text it is its name without `SIG`: `TERM`, `RTMIN+3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct Signal(i32);

/// The first real-time signal, as glibc and the shells count. glibc reserves the two below it.
const RTMIN: i32 = 34;
const RTMAX: i32 = 64;

macro_rules! named_signals {
    ($($name:ident = $number:ident),*) => {
        impl Signal {
            $(
                #[doc = concat!("`", stringify!($number), "`")]
                pub const $name: Self = Self(libc::$number);
            )*
        }
        const NAMES: &[(&str, Signal)] = &[$((stringify!($name), Signal::$name)),*];
    };
}

// Aliases come last, so that a signal is printed by its usual name.
named_signals! {
    HUP = SIGHUP, INT = SIGINT, QUIT = SIGQUIT, ILL = SIGILL, TRAP = SIGTRAP, ABRT = SIGABRT,
    BUS = SIGBUS, FPE = SIGFPE, KILL = SIGKILL, USR1 = SIGUSR1, SEGV = SIGSEGV, USR2 = SIGUSR2,
    PIPE = SIGPIPE, ALRM = SIGALRM, TERM = SIGTERM, STKFLT = SIGSTKFLT, CHLD = SIGCHLD,
    CONT = SIGCONT, STOP = SIGSTOP, TSTP = SIGTSTP, TTIN = SIGTTIN, TTOU = SIGTTOU, URG = SIGURG,
    XCPU = SIGXCPU, XFSZ = SIGXFSZ, VTALRM = SIGVTALRM, PROF = SIGPROF, WINCH = SIGWINCH,
    IO = SIGIO, PWR = SIGPWR, SYS = SIGSYS,
    IOT = SIGABRT, CLD = SIGCHLD, POLL = SIGIO
}

impl Signal {
    /// Returns the signal with this number, if there is one.
    pub fn new(number: i32) -> Option<Self> {
        match number {
            1..=RTMAX => Some(Self(number)),
            _ => None,
        }
    }

    /// Returns every signal, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..=RTMAX).map(Self)
    }

    /// Returns its number on this machine.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// Returns whether a process can block, ignore or handle it.
    pub fn is_catchable(self) -> bool {
        !matches!(self, Self::KILL | Self::STOP)
    }

    /// Returns what must follow it as a stop signal, so that a suspended process can act on it.
    pub fn follow_up(self) -> Option<Self> {
        match self {
            Self::CONT | Self::STOP | Self::KILL => None,
            _ => Some(Self::CONT),
        }
    }

    /// Returns whether a terminal suspends jobs with it.
    pub fn is_job_control(self) -> bool {
        matches!(self, Self::TSTP | Self::TTIN | Self::TTOU)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = NAMES.iter().find(|(_, signal)| signal == self) {
            return out.write_str(name);
        }
        match self.0 {
            RTMIN => out.write_str("RTMIN"),
            number if number > RTMIN => write!(out, "RTMIN+{}", number - RTMIN),
            number => write!(out, "{number}"),
        }
    }
}

/// The error for text that names no signal.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a signal; write it like TERM, SIGTERM, 15 or RTMIN+3")]
pub struct UnknownSignal;

impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(text: &str) -> Result<Self, UnknownSignal> {
        parse_number(text).and_then(Self::new).ok_or(UnknownSignal)
    }
}

/// Returns the number that the text stands for, which may be out of range.
fn parse_number(text: &str) -> Option<i32> {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    if let Some(rest) = name.strip_prefix("RTMIN") {
        return Some(RTMIN + parse_offset(rest, '+')?);
    }
    if let Some(rest) = name.strip_prefix("RTMAX") {
        let number = RTMAX - parse_offset(rest, '-')?;
        return if number >= RTMIN { Some(number) } else { None };
    }
    match NAMES.iter().find(|(known, _)| *known == name) {
        Some((_, signal)) => Some(signal.0),
        None => parse_digits(text),
    }
}

/// Parses what follows `RTMIN` or `RTMAX`: nothing, or this sign and a number.
fn parse_offset(text: &str, sign: char) -> Option<i32> {
    if text.is_empty() {
        return Some(0);
    }
    parse_digits(text.strip_prefix(sign)?)
}

fn parse_digits(text: &str) -> Option<i32> {
    // `parse` would accept a leading plus sign.
    if text.starts_with('+') {
        return None;
    }
    text.parse::<u8>().ok().map(i32::from)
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
