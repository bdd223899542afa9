//! The steps of a run as they happen: JSON lines for programs, and a timeline on stderr for people.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::error::describe;
use crate::outlet::{Outlet, say};
use crate::report::{Cause, Exit};
use crate::signal::Signal;

/// One line of the event log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Record {
    /// The version of this format.
    pub version: u32,
    /// Seconds on the machine's monotonic clock.
    pub time: f64,
    /// The process that wrote the line.
    pub layer: Layer,
    #[serde(flatten)]
    pub entry: Entry,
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
pub enum Entry {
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

impl Record {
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

impl Entry {
    pub fn workload_exited(exit: Exit) -> Self {
        let (exit_code, signal) = Exit::split(Some(exit));
        Self::WorkloadExited { exit_code, signal }
    }
}

/// Tells of a run in another program's words. It is called in whichever layer took the step, and must not wait.
pub trait Narrator {
    fn step(&self, layer: Layer, entry: &Entry);
    fn orphan_reaped(&self, pid: i32);
}

#[derive(Clone)]
pub struct Journal {
    pub narrator: Option<Rc<dyn Narrator>>,
    layer: Layer,
    events: Vec<Rc<Outlet>>,
    /// When the timeline began, if one is wanted.
    pub timeline: Option<f64>,
}

impl Journal {
    pub fn new(events: Vec<Outlet>, verbose: bool) -> Self {
        let timeline = verbose.then(monotonic_seconds);
        Self {
            narrator: None,
            layer: Layer::Launcher,
            events: events.into_iter().map(Rc::new).collect(),
            timeline,
        }
    }

    pub fn silent() -> Self {
        Self::new(Vec::new(), false)
    }

    /// The same log, written by another layer.
    #[must_use]
    pub fn of(self, layer: Layer) -> Self {
        Self { layer, ..self }
    }

    pub fn logs(&self) -> impl Iterator<Item = &Outlet> {
        self.events.iter().map(Rc::as_ref)
    }

    pub fn add_log(&mut self, log: Outlet) {
        self.events.push(Rc::new(log));
    }

    pub fn started(&mut self, detail: impl fmt::Display) {
        if !self.events.is_empty() || self.timeline.is_some() || self.narrator.is_some() {
            self.record(Entry::Started {
                detail: detail.to_string(),
            });
        }
    }

    /// There can be any number of these, so they stay out of the log.
    pub fn orphan_reaped(&self, pid: rustix::process::Pid) {
        if let Some(narrator) = &self.narrator {
            narrator.orphan_reaped(pid.as_raw_nonzero().get());
        }
    }

    /// Never waits and never fails: evidence that cannot be written must not hold up a stop.
    pub fn record(&mut self, entry: Entry) {
        if let Some(narrator) = &self.narrator {
            narrator.step(self.layer, &entry);
        }
        if self.events.is_empty() && self.timeline.is_none() {
            return;
        }
        let record = Record {
            version: 1,
            time: monotonic_seconds(),
            layer: self.layer,
            entry,
        };
        if let Some(began) = self.timeline {
            say(record.since(began));
        }
        self.events.retain(|log| {
            let line = serde_json::to_string(&record).unwrap_or_default() + "\n";
            let Err(errno) = log.write_all(line.as_bytes(), Duration::ZERO) else {
                return true;
            };
            let reason = match errno {
                rustix::io::Errno::TIMEDOUT => "its reader has stalled".into(),
                _ => describe(errno.raw_os_error()),
            };
            say(format_args!(
                "cannot write the {}'s events, and will not try again: {reason}",
                self.layer.name()
            ));
            false
        });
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

impl fmt::Display for Entry {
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

fn monotonic_seconds() -> f64 {
    seconds(Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default())
}

/// Rounded to the microsecond, so that it prints briefly.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}
