//! The supervisor process: starts one command, feeds what happens to the lifecycle, and does what that says.

mod output_drain;
mod tree_control;

use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::process::{getpid, set_child_subreaper, setsid};

use self::output_drain::OutputDrain;
use self::tree_control::TreeControl;
use crate::channel::UpChannel;
use crate::descriptors::{self, Descriptors};
use crate::evidence::Evidence;
use crate::lifecycle::{Action, Ending, Event, Lifecycle};
use crate::message::{FinalReport, Notice, Order};
use crate::output::{OutputPolicy, Relay, log::JobLog};
use crate::policy::StopPolicy;
use crate::workload::{CommandHooks, Group, StartFailure, Workload};
use crate::writer::print_line;
use boundary_report::event::Layer;
use boundary_report::event::LogEvent;
use boundary_report::seconds;
use boundary_report::{Cause, Exit, FAILED};
use boundary_sys::error::Step;
use boundary_sys::namespace::DelegatedNamespace;
use boundary_sys::poll::{self, Poll};
use boundary_sys::process;
use boundary_sys::signal::Signal;
use boundary_sys::signals::SignalFd;

/// One command, and everything that its supervisor needs for it.
pub struct SupervisorTask {
    /// Or why there is none, which is reported like any other failed start.
    pub workload: Result<Workload, StartFailure>,
    pub descriptors: Descriptors,
    pub policy: StopPolicy,
    pub output: OutputPolicy,
    pub job: Option<JobPlan>,
    pub evidence: Evidence,
}

/// For a command that may outlive its caller.
pub struct JobPlan {
    pub id: u64,
    pub log_folder: OwnedFd,
    /// Whether it does so from the start, and not only with its leftovers.
    pub is_detached: bool,
}

/// The supervisor's ties to the layers above.
pub struct SupervisorLinks {
    pub signals: SignalFd,
    pub boundary: UpChannel,
    /// The boundary's link to the launcher. It is never read, and only shows whether the launcher lives.
    pub launcher: Option<OwnedFd>,
    pub namespace: Option<DelegatedNamespace>,
}

/// Runs the command until its tree is gone, and reports on it.
pub fn supervise(
    task: SupervisorTask,
    links: SupervisorLinks,
    mut confinement: impl CommandHooks,
) -> ! {
    let SupervisorTask {
        workload,
        descriptors,
        policy,
        output,
        job,
        mut evidence,
    } = task;
    let _ = rustix::thread::set_name(c"boundary-super");
    evidence.event_log = evidence.event_log.of(Layer::Supervisor);
    let (started, tree_control) = (Instant::now(), TreeControl::default());
    let mut supervisor = Supervisor {
        lifecycle: Lifecycle::new(policy, started),
        policy,
        evidence,
        links,
        started,
        tree_control,
        job,
        confinement: &mut confinement,
        relay: None,
        output_drain: None,
        is_hurried: false,
        has_killed: false,
    };
    match workload.and_then(|workload| supervisor.start(workload, descriptors, output)) {
        Ok(()) => supervisor.run(),
        Err(StartFailure { status, message }) => {
            supervisor
                .evidence
                .event_log
                .started("but the command could not be");
            supervisor.evidence.report.fail(status, message);
            supervisor.conclude(Ending::Empty, Cause::StartFailed)
        }
    }
}

struct Supervisor<'a> {
    lifecycle: Lifecycle,
    policy: StopPolicy,
    evidence: Evidence,
    links: SupervisorLinks,
    started: Instant,
    tree_control: TreeControl,
    job: Option<JobPlan>,
    confinement: &'a mut dyn CommandHooks,
    relay: Option<Relay>,
    output_drain: Option<OutputDrain>,
    /// Whether anyone has asked for a stop, even one that came too late to be the cause.
    is_hurried: bool,
    has_killed: bool,
}

impl Supervisor<'_> {
    fn start(
        &mut self,
        mut workload: Workload,
        mut descriptors: Descriptors,
        output: OutputPolicy,
    ) -> Result<(), StartFailure> {
        set_child_subreaper(Some(getpid())).step("become a subreaper")?;
        if output.tty {
            // Outside the caller's session, job control does not keep us from its terminal.
            let _ = setsid();
            workload.group = Group::Terminal;
        }
        if output != OutputPolicy::default()
            || self.policy.idle_timeout.is_some()
            || self.job.is_some()
        {
            let may_keep = self.job.as_ref().is_some_and(|job| !job.is_detached);
            self.relay = Some(Relay::interpose(output, may_keep, &mut descriptors)?);
        }
        let detached = self.job.take_if(|job| job.is_detached);
        let log = detached
            .map(|job| JobLog::create(job.log_folder, job.id).map(|log| (job.id, log)))
            .transpose()?;
        self.confinement.prepare(&mut descriptors)?;
        let (main, group) = workload.spawn(descriptors, self.confinement)?;
        self.confinement.entered();
        self.tree_control.main = Some(main);
        self.tree_control.own_group = group;
        let program = workload
            .argv
            .first()
            .map(|program| program.to_string_lossy())
            .unwrap_or_default();
        self.evidence
            .event_log
            .started(format_args!("{program:?} as pid {}", main.as_raw_nonzero()));
        if let Some((id, log)) = log {
            self.evidence.report.job = Some(id);
            // The report that was asked for is the one at the job's end.
            self.become_job(
                log,
                FinalReport {
                    report: Box::new(self.evidence.report.clone()),
                    is_recorded: true,
                },
            );
        }
        Ok(())
    }

    fn run(mut self) -> ! {
        loop {
            let mut poll = Poll::default();
            self.links.boundary.watch(&mut poll);
            if let Some(relay) = &self.relay {
                relay.watch(&mut poll);
            }
            poll.until(self.output_drain.as_ref().and_then(OutputDrain::wake_at));
            poll.read(&self.links.signals)
                .until(self.lifecycle.wake_at())
                .wait();

            // Orders come before exits, because a layer above may be the reason for an exit. Exits and output come
            // before the clock, so that a command that was in time is not failed for our own lateness.
            if self.links.signals.drain_for_term() {
                self.handle(Event::Stop(Cause::Signal, self.policy.signal));
            }
            self.take_orders();
            self.reap();
            self.relay_output();
            self.handle(Event::Tick);
            self.part();
        }
    }

    fn take_orders(&mut self) {
        while let Some(order) = self.links.boundary.receive() {
            match order {
                Order::Stop(cause, signal) => self.handle(Event::Stop(cause, signal)),
                Order::ShutDown(shutdown) => self.handle(Event::ShutDown(shutdown)),
                Order::Kill(cause) => {
                    // A layer above may be killing too, and leave us nobody to count.
                    self.evidence.report.escalated |= self.output_drain.is_none();
                    self.evidence
                        .event_log
                        .record(LogEvent::StopRequested { cause });
                    self.handle(Event::Kill(cause));
                }
                Order::Forward(Signal::WINCH, _)
                    if self.relay.as_ref().is_some_and(Relay::resize) => {}
                Order::Forward(signal, recipient) => self.tree_control.forward(signal, recipient),
            }
        }
        if self.links.boundary.is_closed() {
            self.handle(Event::Kill(Cause::SupervisorLost));
        }
    }

    fn reap(&mut self) {
        let suspended = |signal| self.links.boundary.send(Notice::Suspended(signal));
        let Some(reaped) = self
            .tree_control
            .reap(&mut self.evidence.event_log, suspended)
        else {
            return;
        };
        // A layer above may have done this since we last looked, because we were starved past the end of the grace.
        if let Event::Reaped {
            main: Some(Exit::Signal(Signal::KILL)),
            ..
        } = reaped
        {
            self.take_orders();
            if self.is_past_timeout_and_grace() {
                self.evidence.report.escalated |= self.lifecycle.cause() == Cause::Exited;
                self.handle(Event::Tick);
            }
        }
        // The kernel enforces a limit by killing, and may do so before the boundary has told us.
        if let Event::Reaped { main: Some(_), .. } = reaped
            && let Some(cause) = self.confinement.exceeded_limit()
        {
            self.lifecycle.record_cause(cause);
        }
        self.handle(reaped);
    }

    fn is_past_timeout_and_grace(&self) -> bool {
        let StopPolicy { timeout, grace, .. } = self.policy;
        timeout
            .zip(grace)
            .is_some_and(|(timeout, grace)| self.started.elapsed() > timeout + grace)
    }

    fn relay_output(&mut self) {
        let Some(relay) = &mut self.relay else { return };
        let before = relay.bytes_written();
        relay.pump();
        if relay.bytes_written() > before {
            self.handle(Event::Output);
        }
    }

    fn handle(&mut self, event: Event) {
        self.is_hurried |= matches!(event, Event::Stop(..) | Event::ShutDown(_) | Event::Kill(_));
        for action in self.lifecycle.handle(event, Instant::now()) {
            let event_log = &mut self.evidence.event_log;
            match action {
                Action::Begin(cause) => {
                    self.is_hurried = true;
                    event_log.record(LogEvent::StopRequested { cause });
                }
                Action::Announce(grace) => self
                    .links
                    .boundary
                    .send(Notice::Stopping(self.lifecycle.cause(), grace)),
                Action::Signal(signal, targets) => {
                    self.tree_control.stop(signal, targets, event_log)
                }
                Action::Kill(targets) => {
                    self.tree_control
                        .kill(targets, self.links.namespace, event_log);
                    if !std::mem::replace(&mut self.has_killed, true) {
                        self.links.boundary.send(Notice::Killing);
                    }
                }
                Action::Repeat(signal, targets) => {
                    self.tree_control.repeat(signal, targets, event_log)
                }
                Action::CheckBusy if self.tree_control.is_any_busy() => {}
                Action::CheckBusy => self.handle(Event::Settled),
                Action::Heartbeat => print_line(format_args!(
                    "still running after {:.1?}",
                    self.started.elapsed()
                )),
                Action::Release => self.begin_parting(Ending::Released),
                Action::Finish(ending) => self.begin_parting(ending),
            }
        }
    }

    fn begin_parting(&mut self, ending: Ending) {
        self.evidence.report.wall_seconds = seconds(self.started.elapsed());
        if ending == Ending::Empty {
            self.evidence.event_log.record(LogEvent::TreeEmpty);
        }
        if let Some(relay) = &mut self.relay {
            relay.seal();
        }
        let is_reported = ending != Ending::Released || self.job.is_some();
        if is_reported
            && self
                .relay
                .as_ref()
                .is_some_and(|relay| !relay.is_delivered())
        {
            self.links.boundary.send(Notice::Draining);
        }
        self.output_drain = Some(OutputDrain::new(
            ending,
            self.policy.timeout.map(|timeout| self.started + timeout),
        ));
    }

    fn part(&mut self) {
        // Leftovers that are being stopped will never be a job.
        self.output_drain.take_if(|output_drain| {
            output_drain.ending == Ending::Released && self.is_hurried && self.job.is_some()
        });
        let (Some(output_drain), now) = (&mut self.output_drain, Instant::now()) else {
            return;
        };
        if self.is_hurried {
            output_drain.hurry(now);
        }
        if self
            .relay
            .as_mut()
            .is_none_or(|relay| output_drain.is_over(relay, now))
        {
            match (output_drain.ending, self.job.take()) {
                (Ending::Released, Some(job)) => self.release(job),
                (Ending::Released, None) if self.evidence.report.job.is_some() => {
                    self.output_drain = None
                }
                (ending, _) => self.conclude(ending, self.lifecycle.cause()),
            }
        }
    }

    /// Reports on the command, and carries on for its leftovers.
    fn release(&mut self, JobPlan { id, log_folder, .. }: JobPlan) {
        self.output_drain = None;
        match JobLog::create(log_folder, id) {
            Ok(log) => {
                self.evidence.report.job = Some(id);
                let mut final_report = self.final_report(Ending::Released, self.lifecycle.cause());
                self.evidence.record(&mut final_report);
                self.evidence.close();
                self.policy.timeout = None;
                self.lifecycle.forget_cause();
                self.become_job(log, final_report);
            }
            Err(error) => {
                self.evidence.report.fail(FAILED, error);
                self.handle(Event::Stop(Cause::Exited, self.policy.signal));
            }
        }
    }

    fn become_job(&mut self, log: JobLog, final_report: FinalReport) {
        if let Some(relay) = &mut self.relay {
            relay.divert(log);
        }
        descriptors::replace_stderr(None);
        self.links.launcher = None;
        self.links.boundary.send(Notice::Released(final_report));
    }

    fn final_report(&mut self, ending: Ending, cause: Cause) -> FinalReport {
        let mut report = self.evidence.report.clone();
        self.tree_control.add_to_report(ending, &mut report);
        if let Some(relay) = &mut self.relay {
            relay.let_go(&mut report);
        }
        crate::evidence::add_usage_of_children(&mut report);
        self.confinement.account(&mut report);
        report.conclude(
            cause,
            self.lifecycle.main_exit(),
            self.policy.preserve_status,
        );
        report.into()
    }

    fn conclude(&mut self, ending: Ending, mut cause: Cause) -> ! {
        // A layer above gives this order before it kills, so the order may be why the tree is empty.
        while let Some(order) = self.links.boundary.receive() {
            self.evidence.report.escalated |=
                matches!(order, Order::Kill(cause) if cause != Cause::LauncherLost);
        }
        if self.links.boundary.is_closed() {
            cause = Cause::SupervisorLost;
            self.evidence
                .report
                .fail(FAILED, "the boundary process was killed");
            // The report is the launcher's to write for as long as there is one.
            if self
                .links
                .launcher
                .as_ref()
                .is_some_and(|launcher| !poll::is_ready(launcher, PollFlags::empty()))
            {
                self.evidence.sinks.clear();
            }
        }
        let mut final_report = self.final_report(ending, cause);
        self.evidence.record(&mut final_report);
        self.evidence.event_log.record(LogEvent::LayerExited);
        self.links.boundary.send(Notice::Finished(final_report));
        process::exit(0)
    }
}
