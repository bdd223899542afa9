//! One supervisor, as the boundary sees it.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use boundary_supervisor::backstop::{Allowance, Backstop, Intervention};
use boundary_supervisor::channel::{Downward, Upward};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::journal::{Entry, seconds};
use boundary_supervisor::message::{Notice, Order, Shutdown, Verdict};
use boundary_supervisor::policy::Policy;
use boundary_supervisor::poll::Poll;
use boundary_supervisor::report::Cause;
use boundary_supervisor::signal::Signal;
use boundary_supervisor::sys::{process::Change, signals};
use boundary_supervisor::tree::{Tree, proc, sweeper::Sweeper};
use rustix::process::Pid;

use crate::purge::Purge;

/// How many of one caller's orders are taken before the others and the clock get their turn.
const ORDERS_PER_TURN: usize = 64;

pub fn next_orders(caller: &mut Upward) -> impl Iterator<Item = Order> {
    std::iter::from_fn(|| caller.receive()).take(ORDERS_PER_TURN)
}

pub struct Ward {
    pub policy: Policy,
    pub evidence: Evidence,
    /// Until it is reaped or given up.
    supervisor: Option<Pid>,
    channel: Downward,
    backstop: Backstop,
    pub started: Instant,
    has_passed_on_a_stop: bool,
    has_lost_launcher: bool,
    verdict: Option<Verdict>,
    purge: Option<Purge>,
}

impl Ward {
    pub fn new(supervisor: Pid, channel: Downward, policy: Policy, evidence: Evidence) -> Self {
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
            verdict: None,
            purge: None,
        }
    }

    pub fn supervisor(&self) -> Option<Pid> {
        self.supervisor
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.channel.watch(poll);
        poll.until(
            self.purge
                .as_ref()
                .map_or(self.backstop.wake_at(), Purge::wake_at),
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
            self.evidence.journal.record(Entry::StopRequested { cause });
        }
        self.backstop.ordered(order, Instant::now());
        self.channel.send(order);
    }

    pub fn take_orders(&mut self, launcher: &mut Upward) {
        next_orders(launcher).for_each(|order| self.order(order));
        if launcher.is_closed() && !std::mem::replace(&mut self.has_lost_launcher, true) {
            self.order(Order::Kill(Cause::LauncherLost));
        }
    }

    /// A supervisor that has been suspended is simply continued.
    pub fn notice_change(&mut self, change: Change) {
        match change {
            Change::Ended(pid, _) if self.supervisor == Some(pid) => self.supervisor = None,
            Change::Suspended(pid, _) if self.supervisor == Some(pid) => {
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
    ) -> Option<Verdict> {
        while let Some(notice) = (has_news || self.supervisor.is_none())
            .then(|| self.channel.receive())
            .flatten()
        {
            if let Notice::Finished(verdict) = notice {
                // It has still to exit, and that wait needs a bound too.
                self.backstop.heard(&Notice::Killing, Instant::now());
                self.verdict = Some(verdict);
            } else {
                self.backstop.heard(&notice, Instant::now());
                tell(notice);
            }
        }
        if let Some(supervisor) = self.supervisor {
            self.back_up(supervisor, &mut tell);
        }
        match self.supervisor {
            Some(_) => None,
            None => self
                .verdict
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
                    self.evidence.journal.record(Entry::Escalated { processes });
                }
                self.backstop.intervened(Instant::now());
            }
            Some(Intervention::Abandon) => {
                let _ = signals::send(supervisor, Signal::KILL);
                self.supervisor = None;
            }
            None => {}
        }
    }

    fn clear_up(&mut self, tell: &mut impl FnMut(Notice), orphans: Tree) -> Option<Verdict> {
        let purge = match &mut self.purge {
            Some(purge) => {
                purge.retarget(orphans);
                purge
            }
            None => {
                self.evidence.journal.record(Entry::StopRequested {
                    cause: Cause::SupervisorLost,
                });
                tell(Notice::Killing);
                self.purge
                    .insert(Purge::at_once(orphans, self.policy.kill_wait))
            }
        };
        purge.advance(&mut self.evidence.journal).then(|| {
            let message =
                "the supervisor was killed or stopped answering, so its command was killed";
            let mut verdict = self.evidence.failure(Cause::SupervisorLost, message);
            verdict.report.wall_seconds = seconds(self.started.elapsed());
            purge.testify(&mut verdict.report, &mut self.evidence.journal);
            verdict
        })
    }
}

impl AsFd for Ward {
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
