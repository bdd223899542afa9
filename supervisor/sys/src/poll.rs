//! The one place where a layer sleeps: until a descriptor is ready or the earliest deadline comes.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};

#[derive(Default)]
pub struct Poll<'a> {
    watched: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

/// The descriptors that need attention.
pub struct Ready(Vec<RawFd>);

impl<'a> Poll<'a> {
    pub fn watch(&mut self, fd: &'a impl AsFd, interest: PollFlags) -> &mut Self {
        self.watched.push(PollFd::new(fd, interest));
        self
    }

    pub fn read(&mut self, fd: &'a impl AsFd) -> &mut Self {
        self.watch(fd, PollFlags::IN)
    }

    pub fn until(&mut self, deadline: impl Into<Option<Instant>>) -> &mut Self {
        self.deadline = earliest([self.deadline, deadline.into()]);
        self
    }

    /// May return early with nothing ready, so callers loop.
    pub fn wait(&mut self) -> Ready {
        let left = self
            .deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        let _ = rustix::event::poll(&mut self.watched, left.as_ref());
        let ready = self
            .watched
            .iter()
            .filter(|watched| !watched.revents().is_empty());
        Ready(ready.map(|watched| watched.as_fd().as_raw_fd()).collect())
    }
}

impl Ready {
    pub fn has(&self, fd: &impl AsFd) -> bool {
        self.0.contains(&fd.as_fd().as_raw_fd())
    }
}

/// Whether the descriptor is ready or hung up right now.
pub fn is_ready(fd: &impl AsFd, interest: PollFlags) -> bool {
    rustix::event::poll(&mut [PollFd::new(fd, interest)], Some(&Timespec::default())) == Ok(1)
}

pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
