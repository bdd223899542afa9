//! Deals with processes that outlived KILL, which pass to the boundary when their supervisor exits.

use std::time::Duration;

use boundary_report::Report;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::message::Notice;
use boundary_supervisor::tree::Tree;
use boundary_sys::process::reap_children;

use super::context::InitContext;
use crate::runtime::orphan_cleanup::OrphanCleanup;

/// Kills every child that is left, and names in the report those that still do not die.
///
/// All supervisors and helpers must be gone before this is called.
pub(super) fn kill_remaining_children(
    context: &mut InitContext,
    kill_wait: Duration,
    event_log: &mut EventLog,
    report: &mut Report,
) {
    let is_childless = reap_children(|_| {});
    if is_childless {
        return;
    }
    context.launcher.send(Notice::Killing);
    // A stop that has survivors of its own has already spent its wait.
    let has_survivors = report.survivor_count > 0;
    let wait = if has_survivors {
        Duration::ZERO
    } else {
        kill_wait
    };
    let mut cleanup = OrphanCleanup::at_once(Tree::own(), wait);
    cleanup.run_to_end(Some(&context.signals), event_log, || {
        reap_children(|_| {});
    });

    let mut found = Report::accumulator();
    cleanup.add_to_report(&mut found, &mut EventLog::silent());
    if has_survivors {
        add_new_survivors(report, found);
    } else {
        report.merge(&found);
    }
}

fn add_new_survivors(report: &mut Report, found: Report) {
    // If the report does not name all that it counts, we cannot tell which of these are new.
    if report.survivors.len() != report.survivor_count {
        return;
    }
    let mut survivors = found.survivors;
    survivors.retain(|survivor| report.survivors.iter().all(|old| old.pid != survivor.pid));
    if !survivors.is_empty() {
        report.add_survivors(survivors);
    }
}
