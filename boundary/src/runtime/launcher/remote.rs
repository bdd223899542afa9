//! Tracks the live boundary that `exec` has sent its command to. It is not the launcher's child.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use boundary_supervisor::channel::DownChannel;
use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::Poll;
use rustix::process::{PidfdFlags, pidfd_open};

use super::early_stop::EarlyStop;
use crate::state::client::explain_ending;
use crate::state::folder::StateFolder;

/// After a stop, a boundary has this long to accept the command before the request is withdrawn.
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_millis(400);

/// Receives the job id of a detached command once it runs. It may end this process. If it returns,
/// it does so in a forked process, which goes on to wait for the job.
pub(super) type DetachCallback = Box<dyn FnOnce(u64)>;

pub(super) struct RemoteBoundary {
    folder: StateFolder,
    /// This is true if the boundary has said that it will run the command.
    pub(super) has_accepted: bool,
    on_detach: Option<DetachCallback>,
    id_file: Option<File>,
    /// This holds a stop that came before the acceptance, and when to withdraw the request for it.
    early_stop: Option<(EarlyStop, Instant)>,
}

impl RemoteBoundary {
    pub(super) fn new(
        folder: StateFolder,
        on_detach: Option<DetachCallback>,
        id_file: Option<File>,
    ) -> Self {
        Self {
            folder,
            has_accepted: false,
            on_detach,
            id_file,
            early_stop: None,
        }
    }

    /// Notes that the boundary will run the command. One of the first release gives it no id.
    pub(super) fn note_acceptance(&mut self, id: Option<u64>) {
        self.has_accepted = true;
        if let (Some(mut file), Some(id)) = (self.id_file.take(), id) {
            let _ = file.write_all(format!("{id}\n").as_bytes());
        }
    }

    /// Notes a stop. A boundary that accepts the command soon carries it out as usual.
    pub(super) fn note_stop(&mut self, stop: EarlyStop) {
        self.early_stop
            .get_or_insert((stop, Instant::now() + ACCEPTANCE_TIMEOUT));
    }

    /// Returns the stop that has come, if the command has not been accepted.
    pub(super) fn early_stop(&self) -> Option<EarlyStop> {
        let (stop, _) = self.early_stop.filter(|_| !self.has_accepted)?;
        Some(stop)
    }

    /// Returns when to withdraw the request, if a stop is waiting for its acceptance.
    pub(super) fn withdraw_at(&self) -> Option<Instant> {
        let (_, due) = self.early_stop.filter(|_| !self.has_accepted)?;
        Some(due)
    }

    /// Says why the boundary has not accepted the command.
    pub(super) fn explain_why_not_accepted(&self) -> String {
        let path = &self.folder.path;
        let mut message = format!(
            "the boundary at {path:?} ended or did not answer, and the command was not run"
        );
        if let Some(ending) = explain_ending(&self.folder) {
            message += &format!(": {ending}");
        }
        message
    }

    /// Returns whether the command is to become a job, and the caller has yet to be told.
    pub(super) fn is_detaching(&self) -> bool {
        self.on_detach.is_some()
    }

    /// Tells the caller the id of its job.
    pub(super) fn detach(&mut self, job: Option<u64>) {
        if let Some(on_detach) = self.on_detach.take()
            && let Some(job) = job
        {
            on_detach(job);
        }
    }

    /// Waits until the launcher of a boundary that has died has cleaned up after it.
    ///
    /// That launcher holds the state folder's lock until it is done. Even a request that was never
    /// read keeps our caller's pipes open until then.
    pub(super) fn wait_for_its_launcher(&self, channel: &DownChannel, timeout: Duration) {
        // The shared lock is released before the wait, so that it delays no other process.
        let holder = match self.folder.lock_shared() {
            Ok(shared_lock) => self.folder.holder(&shared_lock),
            Err(error) => Err(error),
        };
        if let Ok(Some(holder)) = holder {
            holder.is_gone_within(timeout);
        }
        // A PID 1 that is killed loses the lock first, but exits only after all of its namespace.
        if let Ok((_, Some(launcher))) = peer_of(channel)
            && !launcher.is_init()
            && let Ok(pidfd) = pidfd_open(launcher, PidfdFlags::empty())
        {
            Poll::default()
                .read(&pidfd)
                .until(Instant::now() + timeout)
                .wait();
        }
    }
}
