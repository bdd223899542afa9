//! Describes how a process ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::signal::Signal;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this code.
    Code(u8),
    /// It died of this signal.
    Signal(Signal),
}

impl Exit {
    /// Returns the exit status as a shell shows it.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal.number() as u8,
        }
    }

    /// Returns the exit code and the signal, as the report and the event log hold them.
    pub fn split(exit: Option<Self>) -> (Option<u8>, Option<Signal>) {
        match exit {
            Some(Self::Code(code)) => (Some(code), None),
            Some(Self::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exited with status {code}"),
            Self::Signal(signal) => write!(out, "died of {signal}"),
        }
    }
}
