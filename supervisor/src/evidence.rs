//! Holds what a layer knows of a run, and the places where it writes that down.

use std::time::{Duration, Instant};

use boundary_report::{Cause, FAILED, Report};

use crate::event_log::EventLog;
use crate::message::FinalReport;
use crate::report_sink::ReportSink;

/// A run's event log, its report so far, and the destinations of that report.
pub struct Evidence {
    pub event_log: EventLog,
    /// The report starts with what the layers above already know.
    pub report: Box<Report>,
    pub sinks: Vec<ReportSink>,
}

impl Evidence {
    /// Returns when the run began. A layer calls this as it starts, when the report's wall time is
    /// what the set-up above it has taken.
    pub fn started(&self) -> Instant {
        let now = Instant::now();
        let set_up = Duration::try_from_secs_f64(self.report.wall_seconds).unwrap_or_default();
        now.checked_sub(set_up).unwrap_or(now)
    }

    /// Writes the report, unless a lower layer has or it is not ours to write.
    pub fn record(&self, final_report: &mut FinalReport) {
        if final_report.is_recorded {
            return;
        }
        for sink in &self.sinks {
            sink.record(&mut final_report.report);
        }
        final_report.is_recorded = !self.sinks.is_empty();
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
        self.event_log = EventLog::silent();
    }
}

/// Sets the report's CPU time and peak memory from all the processes that this one has reaped.
pub fn add_usage_of_children(report: &mut Report) {
    let (cpu_time, max_rss_bytes) = boundary_sys::process::usage_of_children();
    report.cpu_seconds = boundary_report::seconds(cpu_time);
    report.max_rss_bytes = max_rss_bytes;
}
