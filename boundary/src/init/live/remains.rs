//! What earlier commands have left: a process that outlives KILL passes to the boundary when its supervisor exits.

use std::time::Duration;

use boundary_supervisor::journal::Journal;
use boundary_supervisor::message::Notice;
use boundary_supervisor::poll::Poll;
use boundary_supervisor::report::Report;
use boundary_supervisor::sys::process::reap_children;
use boundary_supervisor::tree::Tree;

use super::Live;
use crate::purge::Purge;

impl Live {
    /// Once every supervisor is gone: KILLs any child that is left, and names those that still will not die.
    pub(super) fn purge_remains(&mut self, report: &mut Report) {
        if reap_children(drop) {
            return;
        }
        self.post.launcher.send(Notice::Killing);
        // A stop that has survivors of its own has spent its wait.
        let has_failed = report.survivor_count > 0;
        let mut purge = Purge::at_once(
            Tree::own(),
            if has_failed {
                Duration::ZERO
            } else {
                self.policy.kill_wait
            },
        );
        while !purge.advance(&mut self.evidence.journal) {
            Poll::default()
                .read(&self.post.signals)
                .until(purge.wake_at())
                .wait();
            self.post.signals.drain_for_term();
            reap_children(drop);
        }
        let mut remains = Report::tally();
        purge.testify(&mut remains, &mut Journal::silent());
        if !has_failed {
            return report.absorb(&remains);
        }
        remains
            .survivors
            .retain(|found| report.survivors.iter().all(|named| named.pid != found.pid));
        if !remains.survivors.is_empty() && report.survivors.len() == report.survivor_count {
            report.add_survivors(remains.survivors);
        }
    }
}
