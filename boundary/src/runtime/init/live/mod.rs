//! A live boundary: it runs commands on request, until it is stopped or its own command ends.
//!
//! It follows the same lifecycle as a supervisor, with its commands as the tree.

mod archive;
mod remains;
mod requests;

use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_report::event::LogEvent;
use boundary_report::seconds;
use boundary_report::{Cause, Report};
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::driver::SupervisorTask;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::lifecycle::{Action, Event, Lifecycle};
use boundary_supervisor::message::{FinalReport, Notice, Order, Shutdown};
use boundary_supervisor::policy::{MAX_DURATION, StopOrder, StopPolicy};
use boundary_supervisor::tree::Tree;
use boundary_sys::poll::{Poll, Ready};
use boundary_sys::process::{self, ChildEvent};
use boundary_sys::signal::Signal;
use boundary_sys::signals;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};

use self::archive::Archive;
use self::requests::Newborn;
use super::command::{Command, Template};
use super::listener::ControlListener;
use super::supervisor_handle::{SupervisorHandle, next_orders};
use super::{Fork, InitContext, fork_supervisor};
use crate::spec::overrides::Overrides;
use crate::state::lease::StateLease;
use crate::state::lock::is_lock_removed;
use crate::state::status::title;

/// The most commands at once, where descriptors allow for it.
const COMMAND_LIMIT: u64 = 4096;
/// A command needs up to four, and leaves room for one waiter and one silent client.
const DESCRIPTORS_PER_COMMAND: u64 = 6;

/// What makes a boundary live.
pub struct Service {
    pub lease: StateLease,
    pub exec_timeout: Option<Duration>,
    pub overrides: Overrides,
}

struct Live {
    post: InitContext,
    evidence: Evidence,
    policy: StopPolicy,
    lifecycle: Lifecycle,
    started: Instant,
    lock: OwnedFd,
    reception: ControlListener,
    template: Template,
    exec_timeout: Option<Duration>,
    capacity: usize,
    /// The boundary's own command while it runs, and its title.
    main: Option<(SupervisorHandle, String)>,
    main_report: Option<FinalReport>,
    is_main_draining: bool,
    commands: Vec<Command>,
    last_id: u64,
    archive: Archive,
    /// Clients that wait for a job, or for the boundary.
    waiters: Vec<(Option<u64>, UpChannel)>,
    clerks: Vec<Pid>,
    /// What it has taken to end the commands, from the moment that a stop began.
    shutdown: Option<Report>,
    has_killed: bool,
}

/// Without arguments to run, the assignment only gives the boundary its policy and its evidence.
pub fn serve(mut task: SupervisorTask, service: Service, mut post: InitContext) -> ! {
    let (policy, started) = (task.policy, Instant::now());
    let event_log = task.evidence.event_log.clone();
    let sinks = std::mem::take(&mut task.evidence.sinks);
    let evidence = Evidence {
        event_log,
        report: task.evidence.report.clone(),
        sinks,
    };
    let argv = task
        .workload
        .as_ref()
        .map_or(&[][..], |workload| &workload.argv);
    let main_title = (!argv.is_empty()).then(|| title(argv.iter().map(|word| word.to_bytes())));
    let main = match main_title.map(|title| (fork_supervisor(), title)) {
        None => None,
        Some((Ok(Fork::Boundary(pid, channel)), title)) => Some((
            SupervisorHandle::new(pid, channel, policy, task.evidence),
            title,
        )),
        Some((Ok(Fork::Supervisor(boundary)), _)) => {
            drop((service, evidence));
            post.become_supervisor(task, boundary, None)
        }
        Some((Err(error), _)) => super::leave(
            evidence.failure(Cause::StartFailed, error),
            &mut { evidence },
            post,
        ),
    };
    drop(task.descriptors);
    post.confinement.gate = None;

    let Service {
        lease: StateLease {
            lock,
            listener,
            jobs,
        },
        exec_timeout,
        overrides,
    } = service;
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: open_files.maximum,
            ..open_files
        },
    );
    let descriptors = getrlimit(Resource::Nofile)
        .current
        .unwrap_or(u64::MAX)
        .saturating_sub(32);
    let capacity = (descriptors / DESCRIPTORS_PER_COMMAND).clamp(1, COMMAND_LIMIT) as usize;
    let archive = Archive::new(jobs);
    let own_policy = StopPolicy {
        idle_timeout: None,
        heartbeat: None,
        order: StopOrder::All,
        ..policy
    };
    let mut live = Live {
        post,
        evidence,
        policy,
        lifecycle: Lifecycle::new(own_policy, started),
        started,
        lock,
        reception: ControlListener::new(listener, capacity),
        template: Template {
            overrides,
            open_files: open_files.current,
        },
        exec_timeout,
        capacity,
        main,
        main_report: None,
        is_main_draining: false,
        commands: Vec::new(),
        last_id: archive.highest_id(),
        archive,
        waiters: Vec::new(),
        clerks: Vec::new(),
        shutdown: None,
        has_killed: false,
    };
    let Newborn {
        admitted,
        boundary,
        client,
    } = loop {
        if let ControlFlow::Break(newborn) = live.turn() {
            break newborn;
        }
    };
    // This is a supervisor now, and must not hold the other commands' channels open.
    let (post, template) = live.dissolve();
    post.become_supervisor(admitted.into_task(&template), boundary, Some(client))
}

impl Live {
    fn dissolve(self) -> (InitContext, Template) {
        (self.post, self.template)
    }

    fn turn(&mut self) -> ControlFlow<Newborn> {
        let ready = self.wait();
        self.take_orders(&ready);
        self.reap();
        self.attend_main();
        self.attend_commands(&ready);
        self.handle(Event::Tick);
        if self.shutdown.is_some() && self.commands.is_empty() {
            if self.main.is_none() {
                self.leave();
            } else if std::mem::take(&mut self.is_main_draining) {
                self.handle(Event::Reaped {
                    main: None,
                    tree_empty: true,
                });
                self.post.launcher.send(Notice::Draining);
            }
        }
        self.waiters.retain_mut(|(_, waiter)| {
            !ready.has(waiter) || (waiter.receive().is_none() && !waiter.is_closed())
        });
        self.reception
            .next(&ready)
            .map_or(ControlFlow::Continue(()), |visitor| self.receive(visitor))
    }

    fn wait(&self) -> Ready {
        let mut poll = Poll::default();
        self.post.launcher.watch(&mut poll);
        self.post.confinement.watch(&mut poll);
        self.reception.watch(&mut poll);
        if let Some((main, _)) = &self.main {
            main.watch(&mut poll);
        }
        for command in &self.commands {
            command.watch(&mut poll);
        }
        for (_, waiter) in &self.waiters {
            waiter.watch(&mut poll);
        }
        poll.read(&self.post.signals)
            .until(self.lifecycle.wake_at())
            .wait()
    }

    fn take_orders(&mut self, ready: &Ready) {
        if self.post.signals.drain_for_term() {
            self.obey(Order::Stop(Cause::Signal, self.policy.signal));
        }
        if let Some(order) = self.post.confinement.check_limits(self.policy.signal) {
            self.obey(order);
        }
        if ready.has(&self.post.launcher) {
            for order in Vec::from_iter(next_orders(&mut self.post.launcher)) {
                self.obey(order);
            }
            if self.post.launcher.is_closed() {
                self.obey(Order::Kill(Cause::LauncherLost));
            }
        }
        for command in &mut self.commands {
            command.take_orders(ready);
        }
    }

    fn obey(&mut self, order: Order) {
        if let Some((main, _)) = &mut self.main {
            main.order(order);
        }
        if let Order::Kill(_) = order {
            for command in &mut self.commands {
                command.supervisor_handle.order(order);
            }
        }
        if let Some(event) = Event::of(order) {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        for action in self.lifecycle.handle(event, Instant::now()) {
            let cause = self.lifecycle.cause();
            match action {
                Action::Begin(cause) if self.main.is_none() => self
                    .evidence
                    .event_log
                    .record(LogEvent::StopRequested { cause }),
                Action::Announce(grace) => {
                    self.shutdown = Some(Report::accumulator());
                    self.post.launcher.send(Notice::Stopping(cause, grace));
                    // To a command, the end of the boundary's own is a signal from elsewhere.
                    let is_mains_own = matches!(
                        cause,
                        Cause::Exited | Cause::StartFailed | Cause::SupervisorLost
                    );
                    let order = Order::ShutDown(self.shutdown_for(if is_mains_own {
                        Cause::Signal
                    } else {
                        cause
                    }));
                    for command in &mut self.commands {
                        command.supervisor_handle.order(order);
                    }
                }
                // Each supervisor kills its own tree, and each ward sees to it.
                Action::Kill(_) if !std::mem::replace(&mut self.has_killed, true) => {
                    self.shutdown.get_or_insert_with(Report::accumulator);
                    self.post.launcher.send(Notice::Killing);
                }
                _ => {}
            }
        }
    }

    fn shutdown_for(&self, cause: Cause) -> Shutdown {
        Shutdown {
            cause,
            signal: self.policy.signal,
            grace: self.policy.grace.unwrap_or(MAX_DURATION),
        }
    }

    fn reap(&mut self) {
        process::reap_children(|change| {
            self.clerks
                .retain(|&clerk| !matches!(change, ChildEvent::Ended(pid, _) if pid == clerk));
            let main = self.main.iter_mut().map(|(main, _)| main);
            main.chain(
                self.commands
                    .iter_mut()
                    .map(|command| &mut command.supervisor_handle),
            )
            .for_each(|supervisor_handle| supervisor_handle.notice_change(change));
        });
    }

    /// Our children that are at work. Any other is what a lost supervisor has left.
    fn staff(&self) -> Vec<Pid> {
        let wards = self.main.iter().map(|(main, _)| main).chain(
            self.commands
                .iter()
                .map(|command| &command.supervisor_handle),
        );
        wards
            .filter_map(SupervisorHandle::supervisor)
            .chain(self.clerks.iter().copied())
            .collect()
    }

    fn attend_main(&mut self) {
        let staff = self.staff();
        let Some((main, _)) = &mut self.main else {
            return;
        };
        let mut ending = None;
        let hear = |notice| match notice {
            Notice::Stopping(cause, _) => ending = Some(cause),
            Notice::Draining => {
                (self.is_main_draining, ending) = (true, ending.or(Some(Cause::Exited)))
            }
            Notice::Suspended(_) => self.post.launcher.send(notice),
            _ => {}
        };
        self.main_report =
            main.advance(true, hear, || Tree::own().excluding(staff.iter().copied()));
        if let Some(cause) = ending.or(self
            .main_report
            .as_ref()
            .map(|final_report| final_report.report.cause))
        {
            self.handle(Event::ShutDown(self.shutdown_for(cause)));
        }
        self.main.take_if(|_| self.main_report.is_some());
    }

    fn attend_commands(&mut self, ready: &Ready) {
        let staff = self.staff();
        self.commands.retain_mut(|command| {
            let orphans = || Tree::own().excluding(staff.iter().copied());
            let Some(mut report) = command.advance(ready, orphans) else {
                return true;
            };
            if let Some(shutdown) = &mut self.shutdown {
                shutdown.merge(&report);
            }
            if command.is_job && !is_lock_removed(&self.lock) {
                self.archive.add(command.id, &mut report);
            } else if command.is_detached && !command.is_job {
                // It never started.
                self.archive.files.forget(command.id);
            }
            for (_, mut waiter) in self
                .waiters
                .extract_if(.., |(job, _)| *job == Some(command.id))
            {
                waiter.send(Notice::Finished(FinalReport {
                    report: report.clone(),
                    is_recorded: true,
                }));
            }
            false
        });
    }

    fn leave(&mut self) -> ! {
        self.reception.close();
        for clerk in self.clerks.drain(..) {
            let _ = signals::send(clerk, Signal::KILL)
                .and_then(|()| waitpid(Some(clerk), WaitOptions::empty()));
        }
        let mut final_report = self.main_report.take().unwrap_or_else(|| {
            let mut report = self.evidence.report.clone();
            report.conclude_without_command(self.lifecycle.cause());
            report.into()
        });
        if let Some(shutdown) = &self.shutdown {
            final_report.report.merge(shutdown);
        }
        self.purge_remains(&mut final_report.report);
        boundary_supervisor::evidence::add_usage_of_children(&mut final_report.report);
        self.post
            .confinement
            .account_for_all(&mut final_report.report);
        self.post.confinement.clean_up();
        final_report.report.wall_seconds = seconds(self.started.elapsed());
        if final_report.report.survivor_count == 0 {
            self.evidence.event_log.record(LogEvent::TreeEmpty);
        }
        self.evidence.record(&mut final_report);
        for (_, waiter) in &mut self.waiters {
            waiter.send(Notice::Finished(final_report.clone()));
        }
        self.evidence.event_log.record(LogEvent::LayerExited);
        self.post.launcher.send(Notice::Finished(final_report));
        process::exit(0)
    }
}
