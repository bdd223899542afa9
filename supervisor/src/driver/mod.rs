//! The supervisor process: starts one command, feeds what happens to the lifecycle, and does what that says.

mod hands;
mod parting;

use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::process::{getpid, set_child_subreaper, setsid};

use self::hands::Hands;
use self::parting::Parting;
use crate::channel::Upward;
use crate::descriptors::{self, Descriptors};
use crate::error::Step;
use crate::evidence::Evidence;
use crate::journal::{Entry, Layer, seconds};
use crate::lifecycle::{Action, Ending, Event, Lifecycle};
use crate::message::{Notice, Order, Verdict};
use crate::outlet::say;
use crate::output::{OutputPolicy, Relay, log::JobLog};
use crate::policy::Policy;
use crate::poll::{self, Poll};
use crate::report::{Cause, Exit, FAILED};
use crate::signal::Signal;
use crate::sys::namespace::LentNamespace;
use crate::sys::process;
use crate::sys::signals::Signals;
use crate::workload::{Confinement, Group, StartFailure, Workload};

/// One command, and everything that its supervisor needs for it.
pub struct Assignment {
    /// Or why there is none, which is reported like any other failed start.
    pub workload: Result<Workload, StartFailure>,
    pub descriptors: Descriptors,
    pub policy: Policy,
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
pub struct Links {
    pub signals: Signals,
    pub boundary: Upward,
    /// The boundary's link to the launcher. It is never read, and only shows whether the launcher lives.
    pub launcher: Option<OwnedFd>,
    pub namespace: Option<LentNamespace>,
}

/// Runs the command until its tree is gone, and reports on it.
pub fn supervise(assignment: Assignment, links: Links, mut confinement: impl Confinement) -> ! {
    let Assignment {
        workload,
        descriptors,
        policy,
        output,
        job,
        mut evidence,
    } = assignment;
    let _ = rustix::thread::set_name(c"boundary-super");
    evidence.journal = evidence.journal.of(Layer::Supervisor);
    let (started, hands) = (Instant::now(), Hands::default());
    let mut supervisor = Supervisor {
        lifecycle: Lifecycle::new(policy, started),
        policy,
        evidence,
        links,
        started,
        hands,
        job,
        confinement: &mut confinement,
        relay: None,
        parting: None,
        is_hurried: false,
        has_killed: false,
    };
    match workload.and_then(|workload| supervisor.start(workload, descriptors, output)) {
        Ok(()) => supervisor.run(),
        Err(StartFailure { status, message }) => {
            supervisor
                .evidence
                .journal
                .started("but the command could not be");
            supervisor.evidence.report.fail(status, message);
            supervisor.conclude(Ending::Empty, Cause::StartFailed)
        }
    }
}

struct Supervisor<'a> {
    lifecycle: Lifecycle,
    policy: Policy,
    evidence: Evidence,
    links: Links,
    started: Instant,
    hands: Hands,
    job: Option<JobPlan>,
    confinement: &'a mut dyn Confinement,
    relay: Option<Relay>,
    parting: Option<Parting>,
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
        self.hands.main = Some(main);
        self.hands.own_group = group;
        let program = workload
            .argv
            .first()
            .map(|program| program.to_string_lossy())
            .unwrap_or_default();
        self.evidence
            .journal
            .started(format_args!("{program:?} as pid {}", main.as_raw_nonzero()));
        if let Some((id, log)) = log {
            self.evidence.report.job = Some(id);
            // The report that was asked for is the one at the job's end.
            self.become_job(
                log,
                Verdict {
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
            poll.until(self.parting.as_ref().and_then(Parting::wake_at));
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
                    self.evidence.report.escalated |= self.parting.is_none();
                    self.evidence.journal.record(Entry::StopRequested { cause });
                    self.handle(Event::Kill(cause));
                }
                Order::Forward(Signal::WINCH, _)
                    if self.relay.as_ref().is_some_and(Relay::resize) => {}
                Order::Forward(signal, recipient) => self.hands.forward(signal, recipient),
            }
        }
        if self.links.boundary.is_closed() {
            self.handle(Event::Kill(Cause::SupervisorLost));
        }
    }

    fn reap(&mut self) {
        let suspended = |signal| self.links.boundary.send(Notice::Suspended(signal));
        let Some(reaped) = self.hands.reap(&mut self.evidence.journal, suspended) else {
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
            self.lifecycle.blame(cause);
        }
        self.handle(reaped);
    }

    fn is_past_timeout_and_grace(&self) -> bool {
        let Policy { timeout, grace, .. } = self.policy;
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
            let journal = &mut self.evidence.journal;
            match action {
                Action::Begin(cause) => {
                    self.is_hurried = true;
                    journal.record(Entry::StopRequested { cause });
                }
                Action::Announce(grace) => self
                    .links
                    .boundary
                    .send(Notice::Stopping(self.lifecycle.cause(), grace)),
                Action::Signal(signal, targets) => self.hands.stop(signal, targets, journal),
                Action::Kill(targets) => {
                    self.hands.kill(targets, self.links.namespace, journal);
                    if !std::mem::replace(&mut self.has_killed, true) {
                        self.links.boundary.send(Notice::Killing);
                    }
                }
                Action::Repeat(signal, targets) => self.hands.repeat(signal, targets, journal),
                Action::CheckBusy if self.hands.is_any_busy() => {}
                Action::CheckBusy => self.handle(Event::Settled),
                Action::Heartbeat => say(format_args!(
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
            self.evidence.journal.record(Entry::TreeEmpty);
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
        self.parting = Some(Parting::new(
            ending,
            self.policy.timeout.map(|timeout| self.started + timeout),
        ));
    }

    fn part(&mut self) {
        // Leftovers that are being stopped will never be a job.
        self.parting.take_if(|parting| {
            parting.ending == Ending::Released && self.is_hurried && self.job.is_some()
        });
        let (Some(parting), now) = (&mut self.parting, Instant::now()) else {
            return;
        };
        if self.is_hurried {
            parting.hurry(now);
        }
        if self
            .relay
            .as_mut()
            .is_none_or(|relay| parting.is_over(relay, now))
        {
            match (parting.ending, self.job.take()) {
                (Ending::Released, Some(job)) => self.release(job),
                (Ending::Released, None) if self.evidence.report.job.is_some() => {
                    self.parting = None
                }
                (ending, _) => self.conclude(ending, self.lifecycle.cause()),
            }
        }
    }

    /// Reports on the command, and carries on for its leftovers.
    fn release(&mut self, JobPlan { id, log_folder, .. }: JobPlan) {
        self.parting = None;
        match JobLog::create(log_folder, id) {
            Ok(log) => {
                self.evidence.report.job = Some(id);
                let mut verdict = self.verdict(Ending::Released, self.lifecycle.cause());
                self.evidence.record(&mut verdict);
                self.evidence.close();
                self.policy.timeout = None;
                self.lifecycle.forget_cause();
                self.become_job(log, verdict);
            }
            Err(error) => {
                self.evidence.report.fail(FAILED, error);
                self.handle(Event::Stop(Cause::Exited, self.policy.signal));
            }
        }
    }

    fn become_job(&mut self, log: JobLog, verdict: Verdict) {
        if let Some(relay) = &mut self.relay {
            relay.divert(log);
        }
        descriptors::replace_stderr(None);
        self.links.launcher = None;
        self.links.boundary.send(Notice::Released(verdict));
    }

    fn verdict(&mut self, ending: Ending, cause: Cause) -> Verdict {
        let mut report = self.evidence.report.clone();
        self.hands.testify(ending, &mut report);
        if let Some(relay) = &mut self.relay {
            relay.let_go(&mut report);
        }
        report.account_for_children();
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
        let mut verdict = self.verdict(ending, cause);
        self.evidence.record(&mut verdict);
        self.evidence.journal.record(Entry::LayerExited);
        self.links.boundary.send(Notice::Finished(verdict));
        process::exit(0)
    }
}
