//! The lines of the event log.

use std::fmt;

use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::{Cause, Exit};

/// One line of the event log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Record"))]
pub struct EventRecord {
    /// The version of this format.
    pub version: u32,
    /// Seconds on the machine's monotonic clock.
    pub time: f64,
    /// The process that wrote the line.
    pub layer: Layer,
    #[serde(flatten)]
    pub entry: LogEvent,
}

/// One of the three processes between the caller and the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Launcher,
    Boundary,
    Supervisor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum LogEvent {
    /// The layer is at work.
    Started { detail: String },
    /// A stop reached the layer, or began in it.
    StopRequested { cause: Cause },
    /// The layer signalled that many processes.
    SignalSent { signal: Signal, processes: usize },
    /// The main process ended.
    WorkloadExited {
        exit_code: Option<u8>,
        signal: Option<Signal>,
    },
    /// The layer had to KILL that many processes.
    Escalated { processes: usize },
    /// Every process below the layer is gone and reaped.
    TreeEmpty,
    /// The layer ends of its own accord.
    LayerExited,
}

impl EventRecord {
    /// As a line of a timeline that began at this time.
    pub fn since(&self, began: f64) -> String {
        format!(
            "{:8.3}s  {:<10}  {}",
            self.time - began,
            self.layer.name(),
            self.entry
        )
    }
}

impl LogEvent {
    pub fn workload_exited(exit: Exit) -> Self {
        let (exit_code, signal) = Exit::split(Some(exit));
        Self::WorkloadExited { exit_code, signal }
    }
}

impl Layer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Launcher => "launcher",
            Self::Boundary => "boundary",
            Self::Supervisor => "supervisor",
        }
    }
}

impl fmt::Display for LogEvent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |processes: &usize| {
            format!(
                "{processes} process{}",
                if *processes == 1 { "" } else { "es" }
            )
        };
        match self {
            Self::Started { detail } => write!(out, "started: {detail}"),
            Self::StopRequested { cause } => write!(out, "stop requested: {cause}"),
            Self::SignalSent { signal, processes } => {
                write!(out, "sent {signal} to {}", count(processes))
            }
            Self::WorkloadExited {
                signal: Some(signal),
                ..
            } => write!(out, "the command {}", Exit::Signal(*signal)),
            Self::WorkloadExited { exit_code, .. } => {
                write!(out, "the command {}", Exit::Code(exit_code.unwrap_or(0)))
            }
            Self::Escalated { processes } => {
                write!(out, "escalated: sent KILL to {}", count(processes))
            }
            Self::TreeEmpty => out.write_str("the tree is empty"),
            Self::LayerExited => out.write_str("exited"),
        }
    }
}
