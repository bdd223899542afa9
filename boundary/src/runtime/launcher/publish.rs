//! Writes the launcher's first and last evidence of a run.

use boundary_report::Report;
use boundary_report::event::LogEvent;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::FinalReport;
use boundary_supervisor::writer::print_error;
use rustix::process::getpid;

/// Returns the report of an `exec` that no boundary has accepted yet.
pub(super) fn blank_exec_report() -> Box<Report> {
    Box::new(Report::blank(None, "no boundary was reached".into()))
}

/// Writes the first event of the run.
pub(super) fn log_start(event_log: &mut EventLog) {
    event_log.started(format_args!("as pid {}", std::process::id()));
}

/// Writes the report unless a lower layer has done so, prints its error, and logs the last event.
pub(super) fn publish(mut final_report: FinalReport, mut evidence: Evidence) -> Box<Report> {
    evidence.record(&mut final_report);
    let mut report = final_report.report;
    for sink in &evidence.sinks {
        sink.restore_owner(&report);
        sink.follow_replaced_path(&mut report);
    }
    if let Some(error) = &report.error {
        print_error(error);
    } else if report.escalated && getpid().is_init() {
        // A container engine shows only the status, and 137 is easily taken for its own KILL.
        print_error(format_args!(
            "escalated to KILL: not every process ended within the grace (cause: {})",
            report.cause
        ));
    }
    evidence.event_log.record(LogEvent::LayerExited);
    report
}
