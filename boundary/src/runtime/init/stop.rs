//! The stop of a boundary that is more than a single command.
//!
//! It follows the same lifecycle as a supervisor, with the boundary's commands as the tree. It only
//! decides, and the main loop acts.

use std::time::Instant;

use boundary_report::{Cause, Report};
use boundary_supervisor::lifecycle::{Action, Event, Lifecycle};
use boundary_supervisor::message::{FinalReport, Notice, Order, Shutdown};
use boundary_supervisor::policy::{MAX_DURATION, StopOrder, StopPolicy};

pub(super) enum StopAction {
    LogRequest(Cause),
    TellLauncher(Notice),
    /// The order goes to every command that came by `exec`.
    OrderCommands(Order),
}

pub(super) struct BoundaryStop {
    policy: StopPolicy,
    lifecycle: Lifecycle,
    /// This adds up what it took to end the commands. It is set once they have been told to end.
    totals: Option<Report>,
    /// After a limit, the process that the diagnosis of `totals` names has used this much of it.
    diagnosed_usage: u64,
    /// This holds what was denied to any command, even to one that ended before the stop.
    denials: Report,
    has_announced_kill: bool,
    /// The main command has only output left to deliver, and the launcher has not been told yet.
    is_main_draining: bool,
}

impl BoundaryStop {
    pub(super) fn new(policy: StopPolicy, started: Instant) -> Self {
        // These three settings are about the main command, whose supervisor applies them.
        let own_policy = StopPolicy {
            idle_timeout: None,
            heartbeat: None,
            order: StopOrder::All,
            ..policy
        };
        Self {
            policy,
            lifecycle: Lifecycle::new(own_policy, started),
            totals: None,
            diagnosed_usage: 0,
            denials: Report::accumulator(),
            has_announced_kill: false,
            is_main_draining: false,
        }
    }

    /// Returns whether the commands have been told to end. That is not yet so during a stop delay.
    pub(super) fn is_under_way(&self) -> bool {
        self.totals.is_some()
    }

    pub(super) fn cause(&self) -> Cause {
        self.lifecycle.cause()
    }

    /// Returns when [`Self::tick`] is next due.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.lifecycle.wake_at()
    }

    pub(super) fn obey(&mut self, order: Order) -> Vec<StopAction> {
        match Event::of(order) {
            Some(event) => self.handle(event),
            None => Vec::new(),
        }
    }

    /// Stops the boundary as soon as its main command begins to stop, or has ended.
    pub(super) fn follow_main(
        &mut self,
        notices: &[Notice],
        final_report: Option<&FinalReport>,
    ) -> Vec<StopAction> {
        let mut cause = None;
        for notice in notices {
            match notice {
                Notice::Stopping(stop_cause, _) => cause = Some(*stop_cause),
                Notice::Draining => {
                    self.is_main_draining = true;
                    cause.get_or_insert(Cause::Exited);
                }
                _ => {}
            }
        }
        if let Some(final_report) = final_report {
            self.is_main_draining = false;
            cause.get_or_insert(final_report.report.cause);
        }
        match cause {
            Some(cause) => self.handle(Event::ShutDown(self.shutdown(cause))),
            None => Vec::new(),
        }
    }

    /// Does what is due. `has_commands` tells whether any command that came by `exec` remains.
    pub(super) fn tick(&mut self, has_commands: bool) -> Vec<StopAction> {
        let mut actions = self.handle(Event::Tick);
        // The launcher stops its clock for a slow reader, so it is told only when no tree is left.
        if self.is_main_draining && self.is_under_way() && !has_commands {
            self.is_main_draining = false;
            actions.extend(self.handle(Event::Reaped {
                main: None,
                tree_empty: true,
            }));
            actions.push(StopAction::TellLauncher(Notice::Draining));
        }
        actions
    }

    /// Counts a command that has ended. Of one that did so before the stop, only denials count.
    pub(super) fn count_command(&mut self, command: &FinalReport) {
        let report = &command.report;
        self.denials.merge_denials(report);
        let Some(totals) = &mut self.totals else {
            return;
        };
        totals.merge(report);
        // Each command's diagnosis names the heaviest process of its own tree.
        let shares_cause = report.cause == self.lifecycle.cause();
        if shares_cause && command.diagnosed_usage > self.diagnosed_usage {
            totals.diagnosis = report.diagnosis.clone();
            self.diagnosed_usage = command.diagnosed_usage;
        }
    }

    /// Adds the other commands to the report of the main one, or of the boundary itself.
    pub(super) fn add_to_report(&self, main: &mut FinalReport) {
        main.report.merge_denials(&self.denials);
        if let Some(totals) = &self.totals {
            main.report.merge(totals);
            if self.diagnosed_usage > main.diagnosed_usage {
                main.report.diagnosis = totals.diagnosis.clone();
            }
        }
    }

    fn handle(&mut self, event: Event) -> Vec<StopAction> {
        let mut actions = Vec::new();
        for action in self.lifecycle.handle(event, Instant::now()) {
            match action {
                Action::Begin(cause) => actions.push(StopAction::LogRequest(cause)),
                Action::Announce(grace) => {
                    self.totals = Some(Report::accumulator());
                    let shutdown = self.shutdown(self.cause_for_commands());
                    let notice = Notice::Stopping(self.cause(), grace);
                    actions.push(StopAction::TellLauncher(notice));
                    actions.push(StopAction::OrderCommands(Order::ShutDown(shutdown)));
                }
                // Each supervisor kills its own tree, and its handle steps in if it fails to.
                Action::Kill(_) if !self.has_announced_kill => {
                    self.has_announced_kill = true;
                    self.totals.get_or_insert_with(Report::accumulator);
                    actions.push(StopAction::TellLauncher(Notice::Killing));
                }
                _ => {}
            }
        }
        actions
    }

    /// To the other commands, the end of the main one is a signal from elsewhere.
    fn cause_for_commands(&self) -> Cause {
        match self.cause() {
            Cause::Exited | Cause::StartFailed | Cause::SupervisorLost => Cause::Signal,
            cause => cause,
        }
    }

    fn shutdown(&self, cause: Cause) -> Shutdown {
        Shutdown {
            cause,
            signal: self.policy.signal,
            grace: self.policy.grace.unwrap_or(MAX_DURATION),
        }
    }
}
