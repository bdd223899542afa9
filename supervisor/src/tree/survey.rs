//! Lists a tree again and again during a grace period, without slowing its stop or delaying KILL.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::children::ChildLookup;
use super::proc::Process;
use super::walk::Tree;

/// The pause after a walk is this many times the walk's length, which matters in a large tree.
const PAUSE_FACTOR: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Survey {
    paused_until: Option<Instant>,
}

impl Survey {
    /// Lists the living members. Returns `None` if the last walk was too recent, or if `kill_at`
    /// comes before this one is complete.
    pub(super) fn take(&mut self, tree: &Tree, kill_at: Option<Instant>) -> Option<Vec<Process>> {
        let started = Instant::now();
        if self.paused_until.is_some_and(|until| started < until) {
            return None;
        }
        let mut members = Vec::new();
        let walk = tree.try_walk(ChildLookup::cheapest, |handle| {
            if kill_at.is_some_and(|kill_at| kill_at <= Instant::now()) {
                return ControlFlow::Break(());
            }
            if handle.process.is_alive() {
                members.push(handle.process.clone());
            }
            ControlFlow::Continue(())
        });
        let pause = (started.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE);
        self.paused_until = Some(Instant::now() + pause);
        match walk {
            ControlFlow::Continue(()) => Some(members),
            ControlFlow::Break(()) => None,
        }
    }
}
