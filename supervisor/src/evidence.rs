//! What a layer knows of a run, and where it tells of that.

use crate::journal::Journal;
use crate::message::Verdict;
use crate::report::{Cause, FAILED, Report};
use crate::report_sink::ReportSink;

pub struct Evidence {
    pub journal: Journal,
    /// What the layers above already know.
    pub report: Report,
    pub sinks: Vec<ReportSink>,
}

impl Evidence {
    /// Writes the report, unless a lower layer has or it is not ours to write.
    pub fn record(&self, verdict: &mut Verdict) {
        if !verdict.is_recorded {
            for sink in &self.sinks {
                sink.record(&mut verdict.report);
            }
            verdict.is_recorded = !self.sinks.is_empty();
        }
    }

    /// The verdict on a run that this layer could not start or has lost.
    pub fn failure(&self, cause: Cause, message: impl std::fmt::Display) -> Verdict {
        let mut report = self.report.clone();
        report.fail(FAILED, message);
        report.conclude(cause, None, false);
        report.into()
    }

    /// Lets go of the log and the report's place, which may be pipes of a caller that is about to be released.
    pub fn close(&mut self) {
        (self.sinks, self.journal) = (Vec::new(), Journal::silent());
    }
}
