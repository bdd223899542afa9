//! The clients that wait for the end of a job or of the whole boundary.

use std::os::fd::OwnedFd;

use boundary_report::Report;
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::message::{FinalReport, Notice};
use boundary_sys::error::StepError;
use boundary_sys::poll::{Poll, Ready};
use rustix::io::Errno;

pub(super) struct Waiters {
    waiters: Vec<Waiter>,
    limit: usize,
}

struct Waiter {
    /// Without a job, the client waits for the boundary.
    job: Option<u64>,
    client: UpChannel,
}

impl Waiters {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            waiters: Vec::new(),
            limit,
        }
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        for waiter in &self.waiters {
            waiter.client.watch(poll);
        }
    }

    /// Adds a client if there is room. Otherwise one that waits for a job is told to ask again,
    /// and one that waits for the boundary is hung up on and waits on the folder's lock instead.
    pub(super) fn add(&mut self, job: Option<u64>, socket: OwnedFd) {
        let mut client = UpChannel::new(socket);
        if self.waiters.len() < self.limit {
            self.waiters.push(Waiter { job, client });
        } else if job.is_some() {
            let error = StepError::new("take on another waiting client", Errno::AGAIN);
            client.send(Notice::Refused(error));
        }
    }

    /// Removes the clients that have hung up, or have broken the protocol by sending an order.
    pub(super) fn remove_departed(&mut self, ready: &Ready) {
        self.waiters.retain_mut(|Waiter { client, .. }| {
            if !ready.has(client) {
                return true;
            }
            let has_spoken = client.receive().is_some();
            !has_spoken && !client.is_closed()
        });
    }

    /// Sends a job's report to those who wait for it, and removes them.
    pub(super) fn tell_of_job(&mut self, job: u64, report: &Report) {
        let waits_for_job = |waiter: &mut Waiter| waiter.job == Some(job);
        for mut waiter in self.waiters.extract_if(.., waits_for_job) {
            waiter.client.send(Notice::Finished(FinalReport {
                is_recorded: true,
                ..report.clone().into()
            }));
        }
    }

    /// Sends the boundary's report to all. Their connections stay open until the boundary exits.
    pub(super) fn tell_all(&mut self, final_report: &FinalReport) {
        for waiter in &mut self.waiters {
            waiter.client.send(Notice::Finished(final_report.clone()));
        }
    }
}
