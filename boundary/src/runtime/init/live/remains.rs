//! What earlier commands have left: a process that outlives KILL passes to the boundary when its supervisor exits.

use std::time::Duration;

use boundary_report::Report;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::message::Notice;
use boundary_supervisor::tree::Tree;
use boundary_sys::poll::Poll;
use boundary_sys::process::reap_children;

use super::Live;
use crate::runtime::orphan_cleanup::OrphanCleanup;

impl Live {
    /// Once every supervisor is gone: KILLs any child that is left, and names those that still will not die.
    pub(super) fn purge_remains(&mut self, report: &mut Report) {
        if reap_children(drop) {
            return;
        }
        self.post.launcher.send(Notice::Killing);
        // A stop that has survivors of its own has spent its wait.
        let has_failed = report.survivor_count > 0;
        let mut cleanup = OrphanCleanup::at_once(
            Tree::own(),
            if has_failed {
                Duration::ZERO
            } else {
                self.policy.kill_wait
            },
        );
        while !cleanup.advance(&mut self.evidence.event_log) {
            Poll::default()
                .read(&self.post.signals)
                .until(cleanup.wake_at())
                .wait();
            self.post.signals.drain_for_term();
            reap_children(drop);
        }
        let mut remains = Report::accumulator();
        cleanup.add_to_report(&mut remains, &mut EventLog::silent());
        if !has_failed {
            return report.merge(&remains);
        }
        remains
            .survivors
            .retain(|found| report.survivors.iter().all(|named| named.pid != found.pid));
        if !remains.survivors.is_empty() && report.survivors.len() == report.survivor_count {
            report.add_survivors(remains.survivors);
        }
    }
}
