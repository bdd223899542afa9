//! The one loop of the boundary process.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Cause, Report, seconds};
use boundary_supervisor::evidence::{Evidence, add_usage_of_children};
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::tree::Tree;
use boundary_sys::poll::{Poll, Ready};
use boundary_sys::process;
use rustix::process::Pid;

use super::context::InitContext;
use super::live::{BoundaryView, NewSupervisor, Served, Server};
use super::stop::{BoundaryStop, StopAction};
use super::supervisor_handle::{SupervisorHandle, next_orders};
use super::survivors::kill_remaining_children;
use crate::runtime::helper_process::HelperProcess;

/// The state of the boundary process. The kinds of boundary differ only in which parts they have.
pub(super) struct BoundaryProcess {
    context: InitContext,
    policy: StopPolicy,
    evidence: Evidence,
    started: Instant,
    has_lost_launcher: bool,
    /// The supervisor of the boundary's own command, until it has reported.
    main: Option<SupervisorHandle>,
    main_report: Option<FinalReport>,
    /// A live boundary takes requests, and runs further commands for them.
    server: Option<Server>,
    /// A boundary for a single command has no stop of its own, and follows the supervisor's.
    stop: Option<BoundaryStop>,
    /// Each of these is watched, is never taken for an orphan, and ends before the boundary does.
    helpers: Vec<HelperProcess>,
}

impl BoundaryProcess {
    pub(super) fn new(
        context: InitContext,
        policy: StopPolicy,
        evidence: Evidence,
        started: Instant,
        main: Option<SupervisorHandle>,
        server: Option<Server>,
    ) -> Self {
        let stop = match (&main, &server) {
            (Some(_), None) => None,
            _ => Some(BoundaryStop::new(policy, started)),
        };
        Self {
            context,
            policy,
            evidence,
            started,
            has_lost_launcher: false,
            main,
            main_report: None,
            server,
            stop,
            helpers: Vec::new(),
        }
    }

    pub(super) fn run(mut self) -> ! {
        loop {
            let children = self.known_children();
            self.context.confinement.follow(children);
            let ready = self.wait();
            self.take_orders(&ready);
            // Reaping comes first, so that all notices of a supervisor that is gone have arrived.
            self.reap();
            self.advance_main();
            self.advance_commands(&ready);
            self.advance_stop();
            self.exit_if_finished();
            if let Some(supervisor) = self.serve_request(&ready) {
                supervisor.run(self.into_context());
            }
        }
    }

    fn wait(&self) -> Ready {
        let mut poll = Poll::default();
        poll.read(&self.context.signals);
        self.context.launcher.watch(&mut poll);
        self.context.confinement.watch_limits(&mut poll);
        if let Some(main) = &self.main {
            main.watch(&mut poll);
        }
        if let Some(server) = &self.server {
            server.watch(&mut poll);
        }
        if let Some(stop) = &self.stop {
            poll.until(stop.wake_at());
        }
        for helper in &self.helpers {
            helper.watch(&mut poll);
        }
        poll.wait()
    }

    fn take_orders(&mut self, ready: &Ready) {
        if self.context.signals.drain_for_term() {
            self.obey(Order::Stop(Cause::Signal, self.policy.signal));
        }
        if let Some(order) = self.context.confinement.check_limits(self.policy.signal) {
            self.obey(order);
        }
        for order in next_orders(&mut self.context.launcher) {
            self.obey(order);
        }
        if self.context.launcher.is_closed() && !self.has_lost_launcher {
            self.has_lost_launcher = true;
            self.obey(Order::Kill(Cause::LauncherLost));
        }
        if let Some(server) = &mut self.server {
            server.take_orders(ready);
        }
    }

    /// Carries out an order that is meant for the boundary as a whole.
    fn obey(&mut self, order: Order) {
        if let Some(main) = &mut self.main {
            main.order(order);
        }
        // A stop reaches the other commands only when its delay is over, but a kill does at once.
        if let (Order::Kill(_), Some(server)) = (order, &mut self.server) {
            server.order_all(order);
        }
        self.update_stop(|stop| stop.obey(order));
    }

    fn reap(&mut self) {
        process::reap_children(|event| {
            if let Some(main) = &mut self.main {
                main.note_child_event(event);
            }
            if let Some(server) = &mut self.server {
                server.note_child_event(event);
            }
        });
        self.helpers.retain_mut(|helper| !helper.has_ended());
    }

    /// Lists the supervisors and helpers. Any other child is an orphan of a lost supervisor.
    fn known_children(&self) -> Vec<Pid> {
        let mut children: Vec<Pid> = self.helpers.iter().map(HelperProcess::pid).collect();
        children.extend(self.main.as_ref().and_then(SupervisorHandle::pid));
        if let Some(server) = &self.server {
            children.extend(server.supervisor_pids());
        }
        children
    }

    fn advance_main(&mut self) {
        let known_children = self.known_children();
        let Some(main) = &mut self.main else {
            return;
        };
        let is_only_command = self.stop.is_none();
        let find_orphans = || {
            let tree = if is_only_command {
                Tree::own_with_namespace()
            } else {
                Tree::own()
            };
            tree.excluding(known_children.iter().copied())
        };
        // Where the boundary has a stop of its own, the launcher hears of that one instead.
        let mut withheld = Vec::new();
        let on_notice = |notice| {
            if is_only_command || matches!(notice, Notice::Suspended(_)) {
                self.context.launcher.send(notice);
            } else {
                withheld.push(notice);
            }
        };
        let final_report = main.advance(true, on_notice, find_orphans);
        if is_only_command && final_report.is_some() {
            // The handle's copy of the log knows whether a write has already failed.
            self.evidence.event_log = main.evidence.event_log.clone();
        }
        self.update_stop(|stop| stop.follow_main(&withheld, final_report.as_ref()));
        if final_report.is_some() {
            self.main = None;
            self.main_report = final_report;
        }
    }

    fn advance_commands(&mut self, ready: &Ready) {
        let known_children = self.known_children();
        let (Some(server), Some(stop)) = (&mut self.server, &mut self.stop) else {
            return;
        };
        let find_orphans = || Tree::own().excluding(known_children.iter().copied());
        server.advance_commands(ready, find_orphans, |report| stop.count_command(report));
    }

    fn advance_stop(&mut self) {
        let has_commands = self.has_commands();
        self.update_stop(|stop| stop.tick(has_commands));
    }

    /// Feeds something to the boundary's own stop, if it has one, and does what that asks for.
    fn update_stop(&mut self, update: impl FnOnce(&mut BoundaryStop) -> Vec<StopAction>) {
        let Some(stop) = &mut self.stop else {
            return;
        };
        for action in update(stop) {
            match action {
                // While there is a main command, its handle logs the request.
                StopAction::LogRequest(_) if self.main.is_some() => {}
                StopAction::LogRequest(cause) => {
                    let event = LogEvent::StopRequested { cause };
                    self.evidence.event_log.record(event);
                }
                StopAction::TellLauncher(notice) => self.context.launcher.send(notice),
                StopAction::OrderCommands(order) => {
                    if let Some(server) = &mut self.server {
                        server.order_all(order);
                    }
                }
            }
        }
    }

    /// Serves at most one request. Returns something only in a supervisor that it has just forked.
    fn serve_request(&mut self, ready: &Ready) -> Option<Box<NewSupervisor>> {
        let view = BoundaryView {
            evidence: &self.evidence,
            main: self.main.as_ref(),
            started: self.started,
            stop_cause: self.stop_cause(),
            helper_count: self.helpers.len(),
        };
        match self.server.as_mut()?.serve_request(ready, &view) {
            Served::Done => {}
            Served::ByHelper(helper) => self.helpers.push(helper),
            Served::Started(descriptors) => self.context.confinement.note_inherited(&descriptors),
            Served::StopBoundary => {
                self.obey(Order::Stop(Cause::StopFile, self.policy.signal));
                // An idle boundary has nothing that would wake it for another turn.
                self.exit_if_finished();
            }
            Served::InSupervisor(supervisor) => return Some(supervisor),
        }
        None
    }

    /// Drops all else, because a new supervisor must not hold other commands' channels open.
    fn into_context(self) -> InitContext {
        self.context
    }

    fn has_commands(&self) -> bool {
        self.server.as_ref().is_some_and(Server::has_commands)
    }

    /// Returns the cause of the boundary's own stop, once the commands have been told to end.
    fn stop_cause(&self) -> Option<Cause> {
        let stop = self.stop.as_ref()?;
        stop.is_under_way().then(|| stop.cause())
    }

    fn exit_if_finished(&mut self) {
        let awaits_stop = self.stop.is_some() && self.stop_cause().is_none();
        if awaits_stop || self.main.is_some() || self.has_commands() {
            return;
        }
        if let Some(server) = &mut self.server {
            server.stop_listening();
        }
        self.helpers.clear();
        let final_report = self.final_report();
        let tell_clients = |final_report: &FinalReport| {
            if let Some(server) = &mut self.server {
                server.tell_waiters(final_report);
            }
        };
        self.context
            .exit(final_report, &mut self.evidence, tell_clients)
    }

    /// Returns the report of a single command as it is. Any other boundary adds its own account.
    fn final_report(&mut self) -> FinalReport {
        let has_main_report = self.main_report.is_some();
        let mut final_report = match self.main_report.take() {
            Some(main_report) => main_report,
            None => self.evidence.report.clone().into(),
        };
        let Some(stop) = &self.stop else {
            return final_report;
        };
        if !has_main_report {
            final_report.report.conclude_without_command(stop.cause());
        }
        stop.add_to_report(&mut final_report);
        let report: &mut Report = &mut final_report.report;
        let event_log = &mut self.evidence.event_log;
        kill_remaining_children(&mut self.context, self.policy.kill_wait, event_log, report);
        add_usage_of_children(report);
        self.context.confinement.account_for_all(report);
        report.wall_seconds = seconds(self.started.elapsed());
        if report.survivor_count == 0 {
            event_log.record(LogEvent::TreeEmpty);
        }
        final_report
    }
}
