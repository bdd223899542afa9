//! The boundary's side of one supervisor: it passes messages on, and steps in if that one fails.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use boundary_report::event::LogEvent;
use boundary_report::{Cause, seconds};
use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::{self, DownChannel, UpChannel};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice, Order, Shutdown};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::tree::sweeper::Sweeper;
use boundary_supervisor::tree::{Tree, proc};
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, ChildEvent, Forked};
use boundary_sys::signal::{self, Signal};
use rustix::process::Pid;

use crate::runtime::orphan_cleanup::OrphanCleanup;

/// After this many orders of one caller, the other callers and the clock get their turn.
const ORDERS_PER_TURN: usize = 64;

/// Takes the orders that are waiting, up to one turn's share.
pub(super) fn next_orders(caller: &mut UpChannel) -> Vec<Order> {
    std::iter::from_fn(|| caller.receive())
        .take(ORDERS_PER_TURN)
        .collect()
}

/// The side of [`fork_supervisor`] that this process is on, with its end of the new channel.
pub(super) enum Fork {
    InBoundary(Pid, DownChannel),
    InSupervisor(UpChannel),
}

pub(super) fn fork_supervisor() -> Result<Fork, StepError> {
    let (downward, upward) = channel::pair()?;
    match process::fork().step("fork the supervisor")? {
        Forked::Parent(pid) => Ok(Fork::InBoundary(pid, downward)),
        Forked::Child => Ok(Fork::InSupervisor(upward)),
    }
}

pub(super) struct SupervisorHandle {
    pub(super) policy: StopPolicy,
    pub(super) evidence: Evidence,
    pub(super) started: Instant,
    /// This is cleared when the supervisor has been reaped or given up.
    pid: Option<Pid>,
    channel: DownChannel,
    backstop: Backstop,
    /// This is the `--stop-delay` that applies to the most urgent end that has been ordered.
    ordered_delay: Option<Duration>,
    /// The supervisor's report is held back until the supervisor itself is gone.
    final_report: Option<FinalReport>,
    /// This ends the tree of a supervisor that has gone without a report.
    cleanup: Option<Box<OrphanCleanup>>,
}

impl SupervisorHandle {
    pub(super) fn new(
        pid: Pid,
        channel: DownChannel,
        policy: StopPolicy,
        evidence: Evidence,
    ) -> Self {
        let started = evidence.started();
        Self {
            policy,
            evidence,
            started,
            pid: Some(pid),
            channel,
            backstop: Backstop::new(policy, Allowance::FOR_SUPERVISOR, started),
            ordered_delay: None,
            final_report: None,
            cleanup: None,
        }
    }

    pub(super) fn pid(&self) -> Option<Pid> {
        self.pid
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.channel.watch(poll);
        match &self.cleanup {
            Some(cleanup) => poll.until(cleanup.wake_at()),
            None if self.pid.is_none() => poll.until(Instant::now()),
            None => poll.until(self.backstop.wake_at()),
        };
    }

    /// Passes an order on. After any kind of end, a plain stop is dropped unless it cuts the stop
    /// delay short, as one for a limit does.
    pub(super) fn order(&mut self, order: Order) {
        match order {
            Order::Stop(cause, _) => {
                let delay = self.policy.delay_for(cause);
                if self.ordered_delay.is_some_and(|earlier| earlier <= delay) {
                    return;
                }
                self.ordered_delay = Some(delay);
                self.log(LogEvent::StopRequested { cause });
            }
            Order::Kill(cause) | Order::ShutDown(Shutdown { cause, .. }) => {
                self.ordered_delay = Some(Duration::ZERO);
                self.log(LogEvent::StopRequested { cause });
            }
            Order::Forward(..) | Order::Resize(_) => {}
        }
        self.backstop.note_order(order, Instant::now());
        self.channel.send(order);
    }

    /// Notes the supervisor's end, or continues it if it was suspended. It ignores other children.
    pub(super) fn note_child_event(&mut self, event: ChildEvent) {
        match event {
            ChildEvent::Ended(pid, _) if self.pid == Some(pid) => self.pid = None,
            ChildEvent::Suspended(pid, _) if self.pid == Some(pid) => {
                let _ = signal::send(pid, Signal::CONT);
            }
            _ => {}
        }
    }

    /// Passes notices up and does what is due. Returns the report once the supervisor is gone.
    ///
    /// `find_orphans` returns what a lost supervisor has left to us. That is ended first.
    pub(super) fn advance(
        &mut self,
        may_have_notices: bool,
        mut on_notice: impl FnMut(Notice),
        find_orphans: impl Fn() -> Tree,
    ) -> Option<FinalReport> {
        // A supervisor that is gone may have sent its report since the last poll.
        if may_have_notices || self.pid.is_none() {
            self.receive_notices(&mut on_notice);
        }
        if let Some(pid) = self.pid {
            self.intervene_if_overdue(pid, &mut on_notice);
            // Even if we have just given the supervisor up, its tree must wait for the next turn.
            // Until then `find_orphans` spares that supervisor and all below it.
            return None;
        }
        if self.final_report.is_some() {
            return self.final_report.take();
        }
        self.end_orphans(find_orphans(), &mut on_notice)
    }

    fn receive_notices(&mut self, on_notice: &mut impl FnMut(Notice)) {
        while let Some(notice) = self.channel.receive() {
            if let Notice::Finished(final_report) = notice {
                // The supervisor has still to exit, and that wait needs a bound too.
                self.backstop.note_notice(&Notice::Killing, Instant::now());
                self.final_report = Some(final_report);
            } else {
                self.backstop.note_notice(&notice, Instant::now());
                on_notice(notice);
            }
        }
    }

    fn intervene_if_overdue(&mut self, pid: Pid, on_notice: &mut impl FnMut(Notice)) {
        match self.backstop.tick(Instant::now()) {
            Some(Intervention::KillTree(cause)) => {
                self.channel.send(Order::Kill(cause));
                on_notice(Notice::Killing);
                let tree = Tree::below(proc::translate(pid));
                let processes = Sweeper::new(tree, None).kill_all();
                if processes > 0 {
                    self.evidence.report.escalated = true;
                    self.log(LogEvent::Escalated { processes });
                }
                self.backstop.note_intervention(Instant::now());
            }
            Some(Intervention::Abandon) => {
                let _ = signal::send(pid, Signal::KILL);
                self.pid = None;
            }
            None => {}
        }
    }

    /// Takes one step in killing a lost supervisor's tree. Returns a report after the last step.
    fn end_orphans(
        &mut self,
        orphans: Tree,
        on_notice: &mut impl FnMut(Notice),
    ) -> Option<FinalReport> {
        let cause = Cause::SupervisorLost;
        let cleanup = match &mut self.cleanup {
            Some(cleanup) => {
                cleanup.retarget(orphans);
                cleanup
            }
            None => {
                self.log(LogEvent::StopRequested { cause });
                on_notice(Notice::Killing);
                let cleanup = OrphanCleanup::at_once(orphans, self.policy.kill_wait);
                self.cleanup.insert(Box::new(cleanup))
            }
        };
        let is_over = cleanup.advance(&mut self.evidence.event_log);
        if !is_over {
            return None;
        }
        let message = "the supervisor was killed or stopped answering, so its command was killed";
        let mut final_report = self.evidence.failure(cause, message);
        final_report.report.wall_seconds = seconds(self.started.elapsed());
        cleanup.add_to_report(&mut final_report.report, &mut self.evidence.event_log);
        Some(final_report)
    }

    fn log(&mut self, event: LogEvent) {
        self.evidence.event_log.record(event);
    }
}

impl AsFd for SupervisorHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_orders_is_taken_in_turns() {
        let (mut client, mut boundary) = channel::pair().unwrap();
        for _ in 0..=ORDERS_PER_TURN {
            client.send(Order::Kill(Cause::Signal));
        }
        assert_eq!(next_orders(&mut boundary).len(), ORDERS_PER_TURN);
        assert_eq!(next_orders(&mut boundary).len(), 1);
    }
}
