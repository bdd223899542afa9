//! The part of a live boundary that serves clients: it runs their commands and answers them.

mod admission;
mod archive;
mod command;
mod history;
mod listener;
mod status;
mod waiters;

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_report::{Cause, seconds};
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::message::{FinalReport, Notice, Order};
use boundary_supervisor::text::title;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::workload::explain_fork;
use boundary_sys::error::StepError;
use boundary_sys::poll::{self, Poll, Ready};
use boundary_sys::process::ChildEvent;
use rustix::event::PollFlags;
use rustix::process::Pid;

pub(super) use self::admission::NewSupervisor;
use self::admission::{Admission, AdmittedExec};
use self::archive::JobArchive;
use self::command::Command;
use self::history::CommandHistory;
use self::listener::{ControlListener, IncomingRequest};
use self::waiters::Waiters;
use super::supervisor_handle::{Fork, SupervisorHandle, fork_supervisor};
use crate::error::{Result, refuse};
use crate::runtime::helper_process::HelperProcess;
use crate::spec::overrides::Overrides;
use crate::state::lease::StateLease;
use crate::state::lock::is_lock_removed;
use crate::state::protocol::{Exec, Request};
use crate::state::status::LiveStatus;

/// What the launcher provides to make a boundary live.
pub(crate) struct Service {
    pub(crate) lease: StateLease,
    pub(crate) exec_timeout: Option<Duration>,
    pub(crate) overrides: Overrides,
}

/// What the server needs to know about the rest of the boundary to answer a request.
pub(super) struct BoundaryView<'a> {
    pub(super) evidence: &'a Evidence,
    pub(super) main: Option<&'a SupervisorHandle>,
    pub(super) started: Instant,
    /// This is set once the commands have been told to end.
    pub(super) stop_cause: Option<Cause>,
    pub(super) helper_count: usize,
}

/// What a request leaves for the main loop to do.
pub(super) enum Served {
    Done,
    /// This helper is sending the answer.
    ByHelper(HelperProcess),
    /// A command has started, and these are our copies of its descriptors.
    Started(Descriptors),
    StopBoundary,
    /// This process is no longer the boundary, but a supervisor that it has forked.
    InSupervisor(Box<NewSupervisor>),
}

pub(super) struct Server {
    lock: OwnedFd,
    listener: ControlListener,
    admission: Admission,
    commands: Vec<Command>,
    waiters: Waiters,
    archive: JobArchive,
    history: CommandHistory,
    main_title: String,
}

impl Server {
    /// Also raises this process's limit on open files, which decides how many commands fit.
    pub(super) fn new(service: Service, main_arguments: &[CString], event_log: &EventLog) -> Self {
        let lease = service.lease;
        let archive = JobArchive::new(lease.jobs);
        let last_id = archive.highest_id();
        let admission = Admission::new(service.overrides, service.exec_timeout, last_id);
        Self {
            lock: lease.lock,
            listener: ControlListener::new(lease.listener, admission.capacity()),
            waiters: Waiters::new(admission.capacity()),
            admission,
            commands: Vec::new(),
            archive,
            history: CommandHistory::new(event_log),
            main_title: title(main_arguments.iter().map(|word| word.to_bytes())),
        }
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.listener.watch(poll);
        self.waiters.watch(poll);
        for command in &self.commands {
            command.watch(poll);
        }
    }

    pub(super) fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    pub(super) fn supervisor_pids(&self) -> impl Iterator<Item = Pid> {
        self.commands
            .iter()
            .filter_map(|command| command.supervisor.pid())
    }

    /// Passes each client's orders on to its own command.
    pub(super) fn take_orders(&mut self, ready: &Ready) {
        for command in &mut self.commands {
            command.take_orders(ready);
        }
    }

    pub(super) fn order_all(&mut self, order: Order) {
        for command in &mut self.commands {
            command.supervisor.order(order);
        }
    }

    pub(super) fn note_child_event(&mut self, event: ChildEvent) {
        for command in &mut self.commands {
            command.supervisor.note_child_event(event);
        }
    }

    /// Does what is due for each command. Those that have ended are reported and removed.
    #[inline(never)] // This keeps its large frame off the stack of a plain run.
    pub(super) fn advance_commands(
        &mut self,
        ready: &Ready,
        find_orphans: impl Fn() -> Tree,
        mut on_end: impl FnMut(&FinalReport),
    ) {
        self.commands.retain_mut(|command| {
            let Some(final_report) = command.advance(ready, &find_orphans, &mut self.history)
            else {
                return true;
            };
            on_end(&final_report);
            let mut report = final_report.report;
            // A folder whose lock was removed may belong to another boundary by now.
            if command.is_job && !is_lock_removed(&self.lock) {
                self.archive.add(command.id, &mut report);
            } else if command.is_detached && !command.is_job {
                // The command never started, so its log is of no use.
                self.archive.files.forget(command.id);
            }
            self.waiters.tell_of_job(command.id, &report);
            false
        });
    }

    /// Serves at most one request, so that a crowd of clients cannot keep a stop waiting.
    #[inline(never)] // This keeps its large frame off the stack of a plain run.
    pub(super) fn serve_request(&mut self, ready: &Ready, boundary: &BoundaryView) -> Served {
        self.waiters.remove_departed(ready);
        let Some(IncomingRequest { socket, request }) = self.listener.next(ready) else {
            return Served::Done;
        };
        match request {
            Ok((Request::Exec(exec), descriptors)) => {
                return self.exec(*exec, descriptors, UpChannel::new(socket), boundary);
            }
            Ok((Request::Status, _)) => return self.answer_status(&socket, boundary),
            Ok((Request::Stop { job: None }, _)) => {
                self.waiters.add(None, socket);
                return Served::StopBoundary;
            }
            Ok((Request::Wait { job: None }, _)) => self.waiters.add(None, socket),
            // The client of a job that is not running is hung up on, and looks on disk instead.
            Ok((Request::Stop { job: Some(job) }, _)) => {
                if let Some(command) = self.find_command(job) {
                    command.stop();
                    self.waiters.add(Some(job), socket);
                }
            }
            Ok((Request::Wait { job: Some(job) }, _)) => {
                if self.find_command(job).is_some() {
                    self.waiters.add(Some(job), socket);
                }
            }
            Ok((Request::Tell { job, order }, _)) => match self.find_command(job) {
                Some(command) => command.supervisor.order(order),
                None => {
                    let refusal =
                        StepError::because(format!("reach job {job}"), "it is not running");
                    UpChannel::new(socket).send(Notice::Refused(refusal));
                }
            },
            Err(error) => {
                let failure = boundary.evidence.failure(Cause::StartFailed, error);
                UpChannel::new(socket).send(Notice::Finished(failure));
            }
        }
        Served::Done
    }

    pub(super) fn stop_listening(&mut self) {
        self.listener.close();
    }

    pub(super) fn tell_waiters(&mut self, final_report: &FinalReport) {
        self.waiters.tell_all(final_report);
    }

    fn find_command(&mut self, id: u64) -> Option<&mut Command> {
        self.commands.iter_mut().find(|command| command.id == id)
    }

    fn answer_status(&self, client: &OwnedFd, boundary: &BoundaryView) -> Served {
        let summary = LiveStatus {
            containment: boundary.evidence.report.containment,
            stopping: boundary.stop_cause.is_some(),
            seconds: seconds(boundary.started.elapsed()),
            ..LiveStatus::default()
        };
        let main = boundary.main.map(|main| (self.main_title.as_str(), main));
        match status::answer(client, summary, main, &self.commands, boundary.helper_count) {
            Some(helper) => Served::ByHelper(helper),
            None => Served::Done,
        }
    }

    fn exec(
        &mut self,
        exec: Exec,
        descriptors: Vec<OwnedFd>,
        mut client: UpChannel,
        boundary: &BoundaryView,
    ) -> Served {
        match self.admit_and_fork(exec, descriptors, &mut client, boundary) {
            Ok((admitted, Fork::InSupervisor(channel))) => {
                let supervisor = NewSupervisor::new(admitted, channel, client);
                return Served::InSupervisor(Box::new(supervisor));
            }
            Ok((mut admitted, Fork::InBoundary(pid, channel))) => {
                let descriptors = std::mem::take(&mut admitted.descriptors);
                let command = Command::new(admitted, pid, channel, client);
                self.commands.push(command);
                return Served::Started(descriptors);
            }
            Err(error) => {
                let failure = boundary.evidence.failure(Cause::StartFailed, error);
                client.send(Notice::Finished(failure));
            }
        }
        Served::Done
    }

    fn admit_and_fork(
        &mut self,
        exec: Exec,
        descriptors: Vec<OwnedFd>,
        client: &mut UpChannel,
        boundary: &BoundaryView,
    ) -> Result<(AdmittedExec, Fork)> {
        if let Some(cause) = boundary.stop_cause {
            refuse!("the boundary is stopping (cause: {cause}), and takes no more commands");
        }
        let capacity = self.admission.capacity();
        if self.commands.len() >= capacity {
            refuse!(
                "the boundary is running {capacity} commands, which is its limit; wait for one to end"
            );
        }
        let report = &boundary.evidence.report;
        let jobs = &self.archive.files;
        let admitted = self.admission.admit(exec, descriptors, report, jobs)?;
        client.send(Notice::Accepted(admitted.evidence.report.clone()));
        // A client that hangs up before it has that notice tells its caller that nothing was run,
        // so this check must come after the notice.
        let has_hung_up = poll::is_ready(client, PollFlags::empty());
        if has_hung_up {
            refuse!("the request was withdrawn");
        }
        Ok((admitted, fork_supervisor().map_err(explain_fork)?))
    }
}
