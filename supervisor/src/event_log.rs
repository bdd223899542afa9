//! The steps of a run as they happen: JSON lines for programs, and a timeline on stderr for people.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::writer::{NonBlockingWriter, print_line};
use boundary_report::event::{EventRecord, Layer, LogEvent};
use boundary_report::seconds;
use boundary_sys::error::describe;

/// Tells of a run in another program's words. It is called in whichever layer took the step, and must not wait.
pub trait EventObserver {
    fn step(&self, layer: Layer, entry: &LogEvent);
    fn orphan_reaped(&self, pid: i32);
}

#[derive(Clone)]
pub struct EventLog {
    pub observer: Option<Rc<dyn EventObserver>>,
    layer: Layer,
    events: Vec<Rc<NonBlockingWriter>>,
    /// When the timeline began, if one is wanted.
    pub timeline: Option<f64>,
}

impl EventLog {
    pub fn new(events: Vec<NonBlockingWriter>, verbose: bool) -> Self {
        let timeline = verbose.then(monotonic_seconds);
        Self {
            observer: None,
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

    pub fn logs(&self) -> impl Iterator<Item = &NonBlockingWriter> {
        self.events.iter().map(Rc::as_ref)
    }

    pub fn add_log(&mut self, log: NonBlockingWriter) {
        self.events.push(Rc::new(log));
    }

    pub fn started(&mut self, detail: impl fmt::Display) {
        if !self.events.is_empty() || self.timeline.is_some() || self.observer.is_some() {
            self.record(LogEvent::Started {
                detail: detail.to_string(),
            });
        }
    }

    /// There can be any number of these, so they stay out of the log.
    pub fn orphan_reaped(&self, pid: rustix::process::Pid) {
        if let Some(observer) = &self.observer {
            observer.orphan_reaped(pid.as_raw_nonzero().get());
        }
    }

    /// Never waits and never fails: evidence that cannot be written must not hold up a stop.
    pub fn record(&mut self, entry: LogEvent) {
        if let Some(observer) = &self.observer {
            observer.step(self.layer, &entry);
        }
        if self.events.is_empty() && self.timeline.is_none() {
            return;
        }
        let record = EventRecord {
            version: 1,
            time: monotonic_seconds(),
            layer: self.layer,
            entry,
        };
        if let Some(began) = self.timeline {
            print_line(record.since(began));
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
            print_line(format_args!(
                "cannot write the {}'s events, and will not try again: {reason}",
                self.layer.name()
            ));
            false
        });
    }
}

fn monotonic_seconds() -> f64 {
    seconds(Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default())
}
