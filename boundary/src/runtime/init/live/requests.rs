//! What a live boundary does for each request of a client.

use std::ops::ControlFlow;
use std::os::fd::OwnedFd;

use boundary_report::Cause;
use boundary_report::seconds;
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::message::{Notice, Order};
use boundary_sys::error::StepError;
use boundary_sys::poll;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::Live;
use crate::error::{Result, refuse};
use crate::runtime::init::command::{Admitted, Command};
use crate::runtime::init::listener::IncomingRequest;
use crate::runtime::init::status::{self, Subject};
use crate::runtime::init::supervisor_handle::SupervisorHandle;
use crate::runtime::init::{Fork, fork_supervisor};
use crate::state::protocol::{Exec, Request};
use crate::state::status::{LiveStatus, Running};

/// What a new supervisor takes with it out of the boundary's loop.
pub struct Newborn {
    pub admitted: Admitted,
    pub boundary: UpChannel,
    pub client: UpChannel,
}

impl Live {
    /// Breaks only in a new supervisor.
    pub(super) fn receive(
        &mut self,
        IncomingRequest { socket, request }: IncomingRequest,
    ) -> ControlFlow<Newborn> {
        match request {
            Ok((Request::Exec(exec), descriptors)) => {
                return self.exec(*exec, descriptors, UpChannel::new(socket));
            }
            Ok((Request::Stop { job }, _)) => {
                match self
                    .commands
                    .iter_mut()
                    .find(|command| Some(command.id) == job)
                {
                    Some(Command {
                        supervisor_handle, ..
                    }) => supervisor_handle.order(Order::Stop(
                        Cause::StopFile,
                        supervisor_handle.policy.signal,
                    )),
                    None if job.is_none() => {
                        self.obey(Order::Stop(Cause::StopFile, self.policy.signal))
                    }
                    None => {}
                }
                self.add_waiter(job, socket);
                // An idle boundary has nothing more to wake it.
                if self.shutdown.is_some() && self.commands.is_empty() && self.main.is_none() {
                    self.leave();
                }
            }
            Ok((Request::Wait { job }, _)) => self.add_waiter(job, socket),
            Ok((Request::Status, _)) => self.answer_status(&socket),
            Err(error) => UpChannel::new(socket).send(Notice::Finished(
                self.evidence.failure(Cause::StartFailed, error),
            )),
        }
        ControlFlow::Continue(())
    }

    /// One that is turned away waits on the lock, finds the job's report on disk, or is told to ask again.
    fn add_waiter(&mut self, job: Option<u64>, socket: OwnedFd) {
        if job.is_some_and(|job| self.commands.iter().all(|command| command.id != job)) {
            return;
        }
        let mut waiter = UpChannel::new(socket);
        if self.waiters.len() < self.capacity {
            self.waiters.push((job, waiter));
        } else if job.is_some() {
            waiter.send(Notice::Refused(StepError::new(
                "take on another waiting client",
                Errno::AGAIN,
            )));
        }
    }

    fn answer_status(&mut self, client: &OwnedFd) {
        let subject = |id, title: &String, supervisor_handle: &SupervisorHandle, is_job| Subject {
            running: Running {
                id,
                command: title.clone(),
                seconds: seconds(supervisor_handle.started.elapsed()),
                processes: Vec::new(),
            },
            supervisor: supervisor_handle.supervisor(),
            is_job,
        };
        let main = self
            .main
            .iter()
            .map(|(main, title)| subject(0, title, main, false));
        let commands = self
            .commands
            .iter()
            .map(|it| subject(it.id, &it.title, &it.supervisor_handle, it.is_job));
        let activity = LiveStatus {
            containment: self.evidence.report.containment,
            stopping: self.shutdown.is_some(),
            seconds: seconds(self.started.elapsed()),
            ..LiveStatus::default()
        };
        self.clerks
            .extend(status::answer(client, activity, main.chain(commands)));
    }

    fn exec(
        &mut self,
        exec: Exec,
        descriptors: Vec<OwnedFd>,
        mut client: UpChannel,
    ) -> ControlFlow<Newborn> {
        let forked = self.admit(exec, descriptors).and_then(|admitted| {
            client.send(Notice::Accepted(Box::new(admitted.evidence.report.clone())));
            // Only now, since a client that hangs up before it has that notice says that nothing was run.
            if poll::is_ready(&client, PollFlags::empty()) {
                refuse!("the request was withdrawn");
            }
            Ok((admitted, fork_supervisor()?))
        });
        match forked {
            Ok((admitted, Fork::Supervisor(boundary))) => {
                return ControlFlow::Break(Newborn {
                    admitted,
                    boundary,
                    client,
                });
            }
            Ok((Admitted { exec, evidence, .. }, Fork::Boundary(supervisor, channel))) => {
                let Exec {
                    title,
                    policy,
                    is_detached,
                    ..
                } = exec;
                let supervisor_handle =
                    SupervisorHandle::new(supervisor, channel, policy, evidence);
                self.commands.push(Command {
                    id: self.last_id,
                    title,
                    supervisor_handle,
                    client,
                    is_detached,
                    is_job: false,
                });
            }
            Err(error) => client.send(Notice::Finished(
                self.evidence.failure(Cause::StartFailed, error),
            )),
        }
        ControlFlow::Continue(())
    }

    fn admit(&mut self, mut exec: Exec, descriptors: Vec<OwnedFd>) -> Result<Admitted> {
        if self.shutdown.is_some() {
            refuse!("the boundary is stopping, and takes no more commands");
        }
        if self.commands.len() >= self.capacity {
            refuse!(
                "the boundary is running {} commands, which is its limit; wait for one to end",
                self.capacity
            );
        }
        if let Some(limit) = getrlimit(Resource::Nofile).current
            && let Some(number) = exec
                .numbers
                .iter()
                .find(|number| u64::from(number.unsigned_abs()) >= limit)
        {
            refuse!(
                "descriptor {number} is open, and beyond the boundary's limit of {limit} (ulimit -n); close it"
            );
        }
        if !exec.has_own_timeout {
            exec.policy.timeout = self.exec_timeout;
        }
        self.last_id = self.last_id.wrapping_add(1);
        Admitted::new(
            self.last_id,
            exec,
            descriptors,
            self.evidence.report.clone(),
            &self.archive.files,
        )
    }
}
