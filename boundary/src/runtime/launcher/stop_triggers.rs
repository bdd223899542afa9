//! Watches for the reasons to stop that are not signals: a stop file, the removal of the state
//! folder's lock, and the death of the caller.

use std::os::fd::OwnedFd;
use std::path::Path;

use boundary_report::Cause;
use boundary_sys::error::Step;
use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::stop_file::StopFile;
use crate::error::Result;
use crate::spec::TriggerSpec;
use crate::state::entries::STOP;
use crate::state::folder::StateFolder;
use crate::state::lock::is_lock_removed;

#[derive(Default)]
pub(super) struct StopTriggers {
    stop_files: Vec<StopFile>,
    /// The folder stays open because the path of its stop file goes through its descriptor.
    state_folder: Option<StateFolder>,
    state_lock: Option<OwnedFd>,
    parent: Option<Parent>,
}

/// The process that `--stop-with-parent` refers to.
pub(super) enum Parent {
    /// A pidfd tracks the whole process, whereas a parent-death signal would come as soon as the
    /// thread that spawned us ends.
    Watched(OwnedFd),
    AlreadyDead,
}

impl StopTriggers {
    pub(super) fn new(spec: &TriggerSpec) -> Result<Self> {
        let mut triggers = Self::default();
        if let Some(pid) = spec.parent {
            triggers.parent = Some(Parent::watch(pid)?);
        }
        if let Some(path) = &spec.stop_file {
            triggers.stop_files.push(StopFile::watch(path.clone())?);
        }
        Ok(triggers)
    }

    /// Also watches the stop file and the lock of a live boundary's state folder.
    pub(super) fn add_state_folder(&mut self, folder: StateFolder) -> Result<()> {
        let stop_file = StopFile::watch_in_open_folder(folder.entry(STOP))?;
        self.stop_files.push(stop_file);
        self.state_lock = Some(folder.open_lock()?);
        self.state_folder = Some(folder);
        Ok(())
    }

    /// Returns the cause for a stop, if there is one now.
    pub(super) fn check(&self) -> Option<Cause> {
        if self.existing_stop_file().is_some() || self.is_lock_removed() {
            return Some(Cause::StopFile);
        }
        if self.parent.as_ref().is_some_and(Parent::has_died) {
            return Some(Cause::ParentDied);
        }
        None
    }

    pub(super) fn existing_stop_file(&self) -> Option<&Path> {
        let file = self.stop_files.iter().find(|file| file.exists())?;
        Some(file.path())
    }

    pub(super) fn is_lock_removed(&self) -> bool {
        self.state_lock.as_ref().is_some_and(is_lock_removed)
    }

    /// Makes `poll` wake up when [`Self::check`] is due.
    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        for file in &self.stop_files {
            poll.until(file.next_check());
        }
        if let Some(Parent::Watched(pidfd)) = &self.parent {
            poll.read(pidfd);
        }
    }

    /// Stops watching once a stop has begun. A dead parent's pidfd would otherwise end every wait.
    pub(super) fn disarm(&mut self) {
        self.stop_files.clear();
        self.parent = None;
    }

    /// Asks again for the kernel's notifications, which keep going to the process that forked us.
    pub(super) fn renew_after_fork(&mut self) {
        for stop_file in &mut self.stop_files {
            stop_file.renew_notifications();
        }
    }
}

impl Parent {
    pub(super) fn watch(pid: Pid) -> Result<Self> {
        match pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH) => Ok(Self::AlreadyDead),
            opened => {
                let step = "watch the caller for --stop-with-parent (it takes Linux 5.3)";
                Ok(Self::Watched(opened.step(step)?))
            }
        }
    }

    pub(super) fn has_died(&self) -> bool {
        match self {
            Self::Watched(pidfd) => poll::is_ready(pidfd, PollFlags::IN),
            Self::AlreadyDead => true,
        }
    }
}
