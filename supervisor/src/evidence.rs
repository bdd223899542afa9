//! Holds what a layer knows of a run, and the places where it writes that down.

use std::time::{Duration, Instant};

use boundary_report::{Cause, FAILED, Report};

use crate::event_log::EventLog;
use crate::message::FinalReport;
use crate::report_sink::{Outbox, ReportSink, StoredReport};

/// A run's event log, its report so far, and the destinations of that report.
pub struct Evidence {
    pub event_log: EventLog,
    /// The report starts with what the layers above already know.
    pub report: Box<Report>,
    pub sinks: Vec<ReportSink>,
    /// The layers that share the sinks share this too, so that they write only one report.
    pub outbox: Option<Outbox>,
}

impl Evidence {
    /// Returns when the run began. A layer calls this as it starts, when the report's wall time is
    /// what the set-up above it has taken.
    pub fn started(&self) -> Instant {
        let now = Instant::now();
        let set_up = Duration::try_from_secs_f64(self.report.wall_seconds).unwrap_or_default();
        now.checked_sub(set_up).unwrap_or(now)
    }

    /// Writes the report, unless a lower layer has or it is not ours to write. If a layer was lost
    /// once it had begun to write, its report takes the place of ours.
    pub fn record(&self, final_report: &mut FinalReport) {
        let Some((first_sink, other_sinks)) = self.sinks.split_first() else {
            return;
        };
        if final_report.is_recorded {
            return;
        }
        let report = &mut *final_report.report;
        let stored = match self.stored_report(report) {
            Some((earlier, stored)) => {
                *report = earlier;
                Some(stored)
            }
            None => self.outbox.as_ref().and_then(|it| it.store(report)),
        };
        // Only the first sink can be a stream, in which a repetition would show.
        match stored {
            Some(stored) => first_sink.record_stored(&stored, report),
            None => first_sink.record(report),
        }
        for sink in other_sinks {
            sink.record(report);
        }
        final_report.is_recorded = true;
    }

    /// Returns the report that [`Self::record`] would write in place of `ours`, if there is one.
    pub fn report_of_lost_layer(&self, ours: &Report) -> Option<Report> {
        Some(self.stored_report(ours)?.0)
    }

    fn stored_report(&self, ours: &Report) -> Option<(Report, StoredReport<'_>)> {
        let (earlier, stored) = self.outbox.as_ref()?.load()?;
        // A survivor must be named even at the cost of a second report.
        if ours.survivor_count > earlier.survivor_count {
            return None;
        }
        Some((earlier, stored))
    }

    /// Makes the final report of a run that this layer could not start or has lost.
    pub fn failure(&self, cause: Cause, message: impl std::fmt::Display) -> FinalReport {
        let mut report = self.report.clone();
        report.fail(FAILED, message);
        report.conclude(cause, None, false);
        report.into()
    }

    /// Closes the event log and the sinks. They may be pipes, whose end a released caller awaits.
    pub fn close(&mut self) {
        self.sinks.clear();
        self.outbox = None;
        self.event_log = EventLog::silent();
    }
}

/// Sets the report's CPU time and peak memory from all the processes that this one has reaped.
pub fn add_usage_of_children(report: &mut Report) {
    let (cpu_time, max_rss_bytes) = boundary_sys::process::usage_of_children();
    report.cpu_seconds = boundary_report::seconds(cpu_time);
    report.max_rss_bytes = max_rss_bytes;
}
