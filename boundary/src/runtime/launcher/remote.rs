//! Tracks the live boundary that `exec` has sent its command to. It is not the launcher's child.

use std::path::Path;
use std::time::{Duration, Instant};

use boundary_supervisor::channel::DownChannel;
use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::Poll;
use rustix::process::{PidfdFlags, pidfd_open};

use crate::state::folder::StateFolder;

/// Receives the job id of a detached command once it runs. It may end this process. If it returns,
/// it does so in a forked process, which goes on to wait for the job.
pub(super) type DetachCallback = Box<dyn FnOnce(u64)>;

pub(super) struct RemoteBoundary {
    folder: StateFolder,
    /// This is true if the boundary has said that it will run the command.
    pub(super) has_accepted: bool,
    on_detach: Option<DetachCallback>,
}

impl RemoteBoundary {
    pub(super) fn new(folder: StateFolder, on_detach: Option<DetachCallback>) -> Self {
        Self {
            folder,
            has_accepted: false,
            on_detach,
        }
    }

    pub(super) fn state_path(&self) -> &Path {
        &self.folder.path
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
