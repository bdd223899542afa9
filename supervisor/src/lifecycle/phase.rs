//! Defines the phases of the lifecycle, and the timers and scans that each one has.

use std::time::Instant;

use boundary_sys::poll::earliest;
use boundary_sys::signal::Signal;

use super::action::{Action, Targets};
use super::scan_schedule::ScanSchedule;
use super::stuck_checks::StuckChecks;
use super::timers::is_due;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// No stop has begun.
    Running,
    /// A stop was requested, and its signal waits for `--stop-delay`.
    Delaying { until: Instant },
    /// The main process exited by itself, and busy leftovers get a moment to finish.
    Settling { until: Instant, scans: ScanSchedule },
    /// The stop signal has been sent, and the grace period runs.
    Stopping {
        /// This is `None` while the grace period has no end.
        kill_at: Option<Instant>,
        /// This is `None` while only the main process, or its group, has been signalled.
        scans: Option<ScanSchedule>,
        checks: StuckChecks,
    },
    /// KILL has been sent, and `--kill-wait` runs.
    Killing {
        give_up_at: Instant,
        targets: Targets,
        scans: ScanSchedule,
    },
    /// The run is over.
    Finished,
}

impl Phase {
    /// Returns when the phase next needs the clock, given the run's earliest deadline.
    pub(super) fn wake_at(self, deadline: Option<Instant>) -> Option<Instant> {
        match self {
            Self::Running => deadline,
            Self::Delaying { until } => earliest([deadline, Some(until)]),
            Self::Settling { until, scans } => Some(until.min(scans.next)),
            Self::Stopping {
                kill_at,
                scans,
                checks,
            } => {
                let next_scan = scans.map(|scans| scans.next);
                earliest([kill_at.or(deadline), next_scan, checks.due_at(kill_at)])
            }
            Self::Killing {
                give_up_at, scans, ..
            } => Some(give_up_at.min(scans.next)),
            Self::Finished => None,
        }
    }

    /// Returns the scan that is due, if one is, and schedules the next.
    pub(super) fn take_due_scan(&mut self, stop_signal: Signal, now: Instant) -> Option<Action> {
        let (scans, action) = match self {
            Self::Settling { scans, .. } => (scans, Action::CheckBusy),
            Self::Stopping {
                scans: Some(scans), ..
            } => (scans, Action::Signal(stop_signal, Targets::Orphans)),
            Self::Killing { scans, targets, .. } => (scans, Action::Kill(*targets)),
            _ => return None,
        };
        if now < scans.next {
            return None;
        }
        *scans = scans.after(now);
        Some(action)
    }

    /// Returns whether a check for stuck processes is due, and if so schedules the next.
    pub(super) fn take_due_check(&mut self, now: Instant) -> bool {
        if let Self::Stopping {
            kill_at, checks, ..
        } = self
            && is_due(checks.due_at(*kill_at), now)
        {
            checks.note_check(now);
            return true;
        }
        false
    }

    pub(super) fn is_killing_the_tree(self) -> bool {
        matches!(
            self,
            Self::Killing {
                targets: Targets::Tree,
                ..
            }
        )
    }
}
