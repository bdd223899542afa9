//! Sleeps until a descriptor is ready or a deadline passes. A layer's loop sleeps here.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The descriptors and the deadline of one wait.
#[derive(Default)]
pub struct Poll<'a> {
    watched: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

impl<'a> Poll<'a> {
    /// Ends the wait when `fd` has one of these events, or hangs up.
    pub fn watch(&mut self, fd: &'a impl AsFd, interest: PollFlags) -> &mut Self {
        self.watched.push(PollFd::new(fd, interest));
        self
    }

    /// Ends the wait when `fd` is readable, or hangs up.
    pub fn read(&mut self, fd: &'a impl AsFd) -> &mut Self {
        self.watch(fd, PollFlags::IN)
    }

    /// Adds a deadline. The earliest of them ends the wait.
    pub fn until(&mut self, deadline: impl Into<Option<Instant>>) -> &mut Self {
        self.deadline = earliest([self.deadline, deadline.into()]);
        self
    }

    /// Waits. It may return early with nothing ready, so callers loop.
    pub fn wait(&mut self) -> Ready {
        let timeout = self.time_left();
        let _ = poll(&mut self.watched, timeout.as_ref());
        let ready = self
            .watched
            .iter()
            .filter(|watched| !watched.revents().is_empty())
            .map(|watched| watched.as_fd().as_raw_fd());
        Ready(ready.collect())
    }

    fn time_left(&self) -> Option<Timespec> {
        let left = self.deadline?.saturating_duration_since(Instant::now());
        Timespec::try_from(left).ok()
    }
}

/// The descriptors that a wait found ready.
pub struct Ready(Vec<RawFd>);

impl Ready {
    /// Returns whether `fd` is one of them.
    pub fn has(&self, fd: &impl AsFd) -> bool {
        self.0.contains(&fd.as_fd().as_raw_fd())
    }
}

/// Returns whether the descriptor is ready or hung up right now.
pub fn is_ready(fd: &impl AsFd, interest: PollFlags) -> bool {
    let no_wait = Timespec::default();
    poll(&mut [PollFd::new(fd, interest)], Some(&no_wait)) == Ok(1)
}

/// Returns the earliest of these deadlines, where `None` means never.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
