//! Records the commands that have ended in the state folder's event log, where `logs` finds them.

use boundary_report::Report;
use boundary_report::event::LogEvent;
use boundary_supervisor::event_log::EventLog;

/// The state folder is often in memory, and a boundary may take commands for months.
const COMMAND_LIMIT: usize = 100_000;

pub(super) struct CommandHistory {
    log: EventLog,
    count: usize,
}

impl CommandHistory {
    /// The caller's own `--events` is left out. It may be a pipe that is read only at the end,
    /// which these lines would fill.
    pub(super) fn new(boundarys_log: &EventLog) -> Self {
        Self {
            log: boundarys_log.only_state_log(),
            count: 0,
        }
    }

    pub(super) fn add(&mut self, id: u64, title: &str, report: &Report) {
        if self.count == COMMAND_LIMIT {
            return;
        }
        self.count += 1;
        self.log.record(LogEvent::CommandEnded {
            id,
            command: title.into(),
            cause: report.cause,
            exit_status: report.exit_status,
            seconds: report.wall_seconds,
        });
    }
}
