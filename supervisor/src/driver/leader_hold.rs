//! Holds back the stop signal of a main process that leads its terminal's session.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_sys::signal::Signal;

use super::tree_control::TreeControl;
use crate::event_log::EventLog;
use crate::tree::held_leader::HeldLeader;

impl TreeControl {
    /// Suspends the main process if its death would hang up on others, and returns whether it did.
    pub(super) fn hold_leader(&mut self, signal: Signal) -> bool {
        if self.hang_up.is_some()
            && let Some(main) = self.open_main()
            && !self.sweeper().has_signalled(&main.process)
        {
            self.held_leader = HeldLeader::hold(main, signal);
            return self.held_leader.is_some();
        }
        false
    }

    /// Sends the stop signal that was held back, once its time has come.
    pub(super) fn release_leader_if_due(&mut self, event_log: &mut EventLog) {
        let Some(held) = &mut self.held_leader else {
            return;
        };
        // After KILL the record is kept, because it decides the main process's status.
        if held.release_if_due(Instant::now()) && !self.has_escalated {
            let signal = held.stop_signal;
            event_log.record(LogEvent::SignalSent {
                signal,
                processes: 1,
            });
            self.held_leader = None;
        }
    }
}
