//! Records the steps of a run as they happen: as JSON lines for programs, and as a timeline on
//! stderr for people.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use boundary_report::event::{EventRecord, Layer, LogEvent};
use boundary_report::seconds;
use boundary_sys::error::describe;
use rustix::fs::{self, SeekFrom};
use rustix::io::{self, Errno};
use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};

use crate::writer::{NonBlockingWriter, print_line};

/// Lets a drop-in print the steps of a run in the words of the program that it replaces. It is
/// called in whichever layer took the step, and must not block.
pub trait EventObserver {
    fn step(&self, layer: Layer, entry: &LogEvent);
    fn orphan_reaped(&self, pid: i32);
}

#[derive(Clone)]
pub struct EventLog {
    pub observer: Option<Rc<dyn EventObserver>>,
    layer: Layer,
    /// This is the file of `--events`.
    callers_log: Option<Rc<NonBlockingWriter>>,
    /// This is the log in the state folder of a live boundary.
    state_log: Option<Rc<NonBlockingWriter>>,
    /// If a timeline is wanted, this is when it began, in seconds on the monotonic clock.
    pub timeline: Option<f64>,
}

impl EventLog {
    pub fn new(callers_log: Option<NonBlockingWriter>, verbose: bool) -> Self {
        let timeline = verbose.then(monotonic_seconds);
        Self {
            observer: None,
            layer: Layer::Launcher,
            callers_log: callers_log.map(Rc::new),
            state_log: None,
            timeline,
        }
    }

    pub fn silent() -> Self {
        Self::new(None, false)
    }

    /// Returns the same log, with later events marked as coming from `layer`.
    #[must_use]
    pub fn of(self, layer: Layer) -> Self {
        Self { layer, ..self }
    }

    pub fn callers_log(&self) -> Option<&NonBlockingWriter> {
        self.callers_log.as_deref()
    }

    pub fn state_log(&self) -> Option<&NonBlockingWriter> {
        self.state_log.as_deref()
    }

    pub fn set_state_log(&mut self, log: NonBlockingWriter) {
        self.state_log = Some(Rc::new(log));
    }

    /// Returns a log that writes to the state folder, and nowhere else.
    #[must_use]
    pub fn only_state_log(&self) -> Self {
        Self {
            state_log: self.state_log.clone(),
            ..Self::silent().of(self.layer)
        }
    }

    fn has_file(&self) -> bool {
        self.callers_log.is_some() || self.state_log.is_some()
    }

    /// Records that this layer has started. `detail` is formatted only if anyone will see it.
    pub fn started(&mut self, detail: impl fmt::Display) {
        if self.has_file() || self.timeline.is_some() || self.observer.is_some() {
            self.record(LogEvent::Started {
                detail: detail.to_string(),
            });
        }
    }

    /// Tells only the observer, because a command can make orphans without end.
    pub fn orphan_reaped(&self, pid: Pid) {
        if let Some(observer) = &self.observer {
            observer.orphan_reaped(pid.as_raw_nonzero().get());
        }
    }

    /// Records an event. It never waits and never fails, because a log must not hold up a stop.
    pub fn record(&mut self, entry: LogEvent) {
        if let Some(observer) = &self.observer {
            observer.step(self.layer, &entry);
        }
        if !self.has_file() && self.timeline.is_none() {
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
        self.write_json(&record);
    }

    /// Writes one line to each log, and gives up on a log that does not take it at once.
    fn write_json(&mut self, record: &EventRecord) {
        let line = serde_json::to_string(record).unwrap_or_default() + "\n";
        for log in [&mut self.callers_log, &mut self.state_log] {
            if let Some(writer) = log
                && let Err(errno) = append_line(writer, line.as_bytes())
            {
                *log = None;
                warn_of_failure(self.layer, errno);
            }
        }
    }
}

fn warn_of_failure(layer: Layer, errno: Errno) {
    let reason = match errno {
        Errno::TIMEDOUT => "its reader has stalled".into(),
        _ => describe(errno.raw_os_error()),
    };
    let layer = layer.name();
    print_line(format_args!(
        "cannot write the {layer}'s events, and will not try again: {reason}"
    ));
}

/// Appends a line. If the disk takes only part of it, that part is cut off again, because it would
/// spoil the line that is appended next.
fn append_line(writer: &NonBlockingWriter, line: &[u8]) -> io::Result<()> {
    let written = match writer.write(line) {
        Err(Errno::AGAIN) => 0,
        written => written?,
    };
    let finished = writer.write_all(&line[written..], Duration::ZERO);
    if finished.is_err()
        && let Ok(end) = fs::tell(writer)
        && let Some(start) = end.checked_sub(written as u64)
        && fs::fstat(writer).is_ok_and(|stat| stat.st_size as u64 == end)
        && fs::ftruncate(writer, start).is_ok()
    {
        let _ = fs::seek(writer, SeekFrom::Start(start));
    }
    finished
}

fn monotonic_seconds() -> f64 {
    seconds(Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default())
}
