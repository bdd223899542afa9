//! Defines the lines of the event log.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use boundary_sys::exit::Exit;
use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::network::DenialReason;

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
    // This is flattened, so that `event` and its details are fields of the line itself.
    #[serde(flatten)]
    pub entry: LogEvent,
}

/// A process of `boundary` that writes to the event log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Layer {
    /// The launcher is the process that the caller started.
    Launcher,
    /// The boundary process sets up the confinement, and holds every command's tree.
    Boundary,
    /// A supervisor is the parent of one command.
    Supervisor,
    /// The gateway carries a filtered network.
    Gateway,
    /// A later release wrote a layer that this one does not know.
    #[serde(other)]
    Unknown,
}

/// One step of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_events))]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogEvent {
    /// The layer has started.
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
    /// The sandbox found a file that could mislead git or make it run code. `detail` says what
    /// became of it.
    Quarantined { path: String, detail: String },
    /// The filtered network carried its first connection to this destination.
    NetworkAllowed { host: String, port: u16 },
    /// The filtered network refused this for the first time. A lookup has no port.
    NetworkDenied {
        host: String,
        port: Option<u16>,
        reason: DenialReason,
    },
    /// A port of the sandbox became reachable at this address and port of the host.
    PortPublished {
        address: IpAddr,
        host_port: u16,
        port: u16,
    },
    /// A command that came by `exec` has ended, with all that it left running.
    CommandEnded {
        /// The id that the boundary gave it.
        id: u64,
        /// The first 200 characters of its command line.
        command: String,
        /// What ended it.
        cause: Cause,
        /// The exit status of its `exec`.
        exit_status: u8,
        /// How long it ran.
        seconds: f64,
    },
    /// A later release wrote an event that this one does not know.
    #[serde(other)]
    Unknown,
}

impl EventRecord {
    /// Formats the record as one line of a timeline that starts at the time `began`.
    pub fn since(&self, began: f64) -> String {
        let elapsed = self.time - began;
        format!("{elapsed:8.3}s  {:<10}  {}", self.layer.name(), self.entry)
    }
}

impl Layer {
    /// Returns the name that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Launcher => "launcher",
            Self::Boundary => "boundary",
            Self::Supervisor => "supervisor",
            Self::Gateway => "gateway",
            Self::Unknown => "unknown",
        }
    }
}

impl LogEvent {
    /// Returns the event that says how the main process ended.
    pub fn workload_exited(exit: Exit) -> Self {
        let (exit_code, signal) = Exit::split(Some(exit));
        Self::WorkloadExited { exit_code, signal }
    }
}

impl fmt::Display for LogEvent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started { detail } => write!(out, "started: {detail}"),
            Self::StopRequested { cause } => write!(out, "stop requested: {cause}"),
            Self::SignalSent { signal, processes } => {
                write!(out, "sent {signal} to {}", count_in_words(*processes))
            }
            Self::WorkloadExited { exit_code, signal } => {
                let exit = match signal {
                    Some(signal) => Exit::Signal(*signal),
                    None => Exit::Code(exit_code.unwrap_or(0)),
                };
                write!(out, "the command {exit}")
            }
            Self::Escalated { processes } => {
                write!(
                    out,
                    "escalated: sent KILL to {}",
                    count_in_words(*processes)
                )
            }
            Self::TreeEmpty => out.write_str("the tree is empty"),
            Self::LayerExited => out.write_str("exited"),
            Self::Quarantined { path, detail } => write!(out, "distrusted {path:?}: {detail}"),
            Self::NetworkAllowed { host, port } => write!(out, "allowed {host} port {port}"),
            Self::NetworkDenied { host, port, reason } => match port {
                Some(port) => write!(out, "denied {host} port {port}: {reason}"),
                None => write!(out, "denied {host}: {reason}"),
            },
            Self::PortPublished {
                address,
                host_port,
                port,
            } => {
                let address = SocketAddr::new(*address, *host_port);
                write!(out, "published port {port} at {address}")
            }
            Self::CommandEnded {
                id,
                command,
                cause,
                exit_status,
                seconds,
            } => write!(
                out,
                "command {id} ended after {seconds:.3}s with status {exit_status} ({cause}): {command:?}"
            ),
            Self::Unknown => out.write_str("an event that this release does not know"),
        }
    }
}

fn count_in_words(processes: usize) -> String {
    match processes {
        1 => "1 process".to_owned(),
        _ => format!("{processes} processes"),
    }
}
