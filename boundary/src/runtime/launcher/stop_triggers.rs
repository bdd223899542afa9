//! Watches the caller's world for a reason to stop, other than a signal.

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
pub struct StopTriggers {
    stop_files: Vec<StopFile>,
    /// Held open, because its stop file is named through it.
    state: Option<StateFolder>,
    /// The lock file in it, whose removal is a stop too.
    lock: Option<OwnedFd>,
    parent: Option<Parent>,
}

enum Parent {
    /// A pidfd, which unlike a parent-death signal outlasts the thread that spawned us.
    Watched(OwnedFd),
    Gone,
}

impl StopTriggers {
    pub fn post(triggers: &TriggerSpec) -> Result<Self> {
        let parent = triggers.parent.map(watch_parent).transpose()?;
        let stop_files = triggers
            .stop_file
            .clone()
            .map(StopFile::watch)
            .transpose()?;
        Ok(Self {
            stop_files: Vec::from_iter(stop_files),
            parent,
            ..Self::default()
        })
    }

    pub fn watch_state(&mut self, folder: StateFolder) -> Result<()> {
        self.stop_files
            .push(StopFile::watch(folder.entry(STOP))?.in_fixed_folder());
        let lock = folder.open_lock()?;
        (self.state, self.lock) = (Some(folder), Some(lock));
        Ok(())
    }

    pub fn is_lock_removed(&self) -> bool {
        self.lock.as_ref().is_some_and(is_lock_removed)
    }

    /// Once a stop has begun, there is no other to look out for.
    pub fn stand_down(&mut self) {
        (self.stop_files, self.parent) = (Vec::new(), None);
    }

    /// After a fork, which the kernel's notifications do not follow.
    pub fn renew(&mut self) {
        for stop_file in &mut self.stop_files {
            stop_file.renew();
        }
    }

    pub fn present_stop_file(&self) -> Option<&Path> {
        self.stop_files
            .iter()
            .find(|file| file.exists())
            .map(|file| file.path.as_path())
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        for file in &self.stop_files {
            poll.until(file.look_again_at());
        }
        if let Some(Parent::Watched(pidfd)) = &self.parent {
            poll.read(pidfd);
        }
    }

    pub fn alarm(&self) -> Option<Cause> {
        match &self.parent {
            _ if self.present_stop_file().is_some() || self.is_lock_removed() => {
                Some(Cause::StopFile)
            }
            Some(Parent::Watched(pidfd)) => {
                poll::is_ready(pidfd, PollFlags::IN).then_some(Cause::ParentDied)
            }
            Some(Parent::Gone) => Some(Cause::ParentDied),
            None => None,
        }
    }
}

fn watch_parent(parent: Pid) -> Result<Parent> {
    match pidfd_open(parent, PidfdFlags::empty()) {
        Err(Errno::SRCH) => Ok(Parent::Gone),
        opened => Ok(Parent::Watched(opened.step(
            "watch the caller for --stop-with-parent (it takes Linux 5.3)",
        )?)),
    }
}
