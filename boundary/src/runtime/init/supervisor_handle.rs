//! One supervisor, as the boundary sees it.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use boundary_report::Cause;
use boundary_report::event::LogEvent;
use boundary_report::seconds;
use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::{DownChannel, UpChannel};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice, Order, Shutdown};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::tree::{Tree, proc, sweeper::Sweeper};
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use boundary_sys::{process::ChildEvent, signals};
use rustix::process::Pid;

use crate::runtime::orphan_cleanup::OrphanCleanup;

/// How many of one caller's orders are taken before the others and the clock get their turn.
const ORDERS_PER_TURN: usize = 64;

pub fn next_orders(caller: &mut UpChannel) -> impl Iterator<Item = Order> {
    std::iter::from_fn(|| caller.receive()).take(ORDERS_PER_TURN)
}

pub struct SupervisorHandle {
    pub policy: StopPolicy,
    pub evidence: Evidence,
    /// Until it is reaped or given up.
    supervisor: Option<Pid>,
    channel: DownChannel,
    backstop: Backstop,
    pub started: Instant,
    has_passed_on_a_stop: bool,
    has_lost_launcher: bool,
    final_report: Option<FinalReport>,
    cleanup: Option<OrphanCleanup>,
}

impl SupervisorHandle {
    pub fn new(
        supervisor: Pid,
        channel: DownChannel,
        policy: StopPolicy,
        evidence: Evidence,
    ) -> Self {
        let started = Instant::now();
        Self {
            policy,
            evidence,
            supervisor: Some(supervisor),
            channel,
            backstop: Backstop::new(policy, Allowance::FOR_SUPERVISOR, started),
            started,
            has_passed_on_a_stop: false,
            has_lost_launcher: false,
            final_report: None,
            cleanup: None,
        }
    }

    pub fn supervisor(&self) -> Option<Pid> {
        self.supervisor
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.channel.watch(poll);
        poll.until(
            self.cleanup
                .as_ref()
                .map_or(self.backstop.wake_at(), OrphanCleanup::wake_at),
        );
    }

    pub fn order(&mut self, order: Order) {
        if let Order::Stop(cause, _)
        | Order::Kill(cause)
        | Order::ShutDown(Shutdown { cause, .. }) = order
        {
            if std::mem::replace(&mut self.has_passed_on_a_stop, true)
                && matches!(order, Order::Stop(..))
            {
                return;
            }
            self.evidence
                .event_log
                .record(LogEvent::StopRequested { cause });
        }
        self.backstop.note_order(order, Instant::now());
        self.channel.send(order);
    }

    pub fn take_orders(&mut self, launcher: &mut UpChannel) {
        next_orders(launcher).for_each(|order| self.order(order));
        if launcher.is_closed() && !std::mem::replace(&mut self.has_lost_launcher, true) {
            self.order(Order::Kill(Cause::LauncherLost));
        }
    }

    /// A supervisor that has been suspended is simply continued.
    pub fn notice_change(&mut self, change: ChildEvent) {
        match change {
            ChildEvent::Ended(pid, _) if self.supervisor == Some(pid) => self.supervisor = None,
            ChildEvent::Suspended(pid, _) if self.supervisor == Some(pid) => {
                _ = signals::send(pid, Signal::CONT)
            }
            _ => {}
        }
    }

    /// Passes notices up and does what is due. Returns the verdict once the supervisor and its tree are gone.
    ///
    /// `orphans` finds what a lost supervisor has left to us.
    pub fn advance(
        &mut self,
        has_news: bool,
        mut tell: impl FnMut(Notice),
        orphans: impl Fn() -> Tree,
    ) -> Option<FinalReport> {
        while let Some(notice) = (has_news || self.supervisor.is_none())
            .then(|| self.channel.receive())
            .flatten()
        {
            if let Notice::Finished(final_report) = notice {
                // It has still to exit, and that wait needs a bound too.
                self.backstop.note_notice(&Notice::Killing, Instant::now());
                self.final_report = Some(final_report);
            } else {
                self.backstop.note_notice(&notice, Instant::now());
                tell(notice);
            }
        }
        if let Some(supervisor) = self.supervisor {
            self.back_up(supervisor, &mut tell);
        }
        match self.supervisor {
            Some(_) => None,
            None => self
                .final_report
                .take()
                .or_else(|| self.clear_up(&mut tell, orphans())),
        }
    }

    fn back_up(&mut self, supervisor: Pid, tell: &mut impl FnMut(Notice)) {
        match self.backstop.tick(Instant::now()) {
            Some(Intervention::KillTree(cause)) => {
                self.channel.send(Order::Kill(cause));
                tell(Notice::Killing);
                let processes =
                    Sweeper::new(Tree::below(proc::translate(supervisor)), None).kill_all();
                if processes > 0 {
                    self.evidence.report.escalated = true;
                    self.evidence
                        .event_log
                        .record(LogEvent::Escalated { processes });
                }
                self.backstop.note_intervention(Instant::now());
            }
            Some(Intervention::Abandon) => {
                let _ = signals::send(supervisor, Signal::KILL);
                self.supervisor = None;
            }
            None => {}
        }
    }

    fn clear_up(&mut self, tell: &mut impl FnMut(Notice), orphans: Tree) -> Option<FinalReport> {
        let cleanup = match &mut self.cleanup {
            Some(cleanup) => {
                cleanup.retarget(orphans);
                cleanup
            }
            None => {
                self.evidence.event_log.record(LogEvent::StopRequested {
                    cause: Cause::SupervisorLost,
                });
                tell(Notice::Killing);
                self.cleanup
                    .insert(OrphanCleanup::at_once(orphans, self.policy.kill_wait))
            }
        };
        cleanup.advance(&mut self.evidence.event_log).then(|| {
            let message =
                "the supervisor was killed or stopped answering, so its command was killed";
            let mut final_report = self.evidence.failure(Cause::SupervisorLost, message);
            final_report.report.wall_seconds = seconds(self.started.elapsed());
            cleanup.add_to_report(&mut final_report.report, &mut self.evidence.event_log);
            final_report
        })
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
        let (mut client, mut boundary) = boundary_supervisor::channel::pair().unwrap();
        (0..=ORDERS_PER_TURN).for_each(|_| client.send(Order::Kill(Cause::Signal)));
        assert_eq!(
            [(); 2].map(|()| next_orders(&mut boundary).count()),
            [ORDERS_PER_TURN, 1]
        );
    }
}
