//! The caller's input on its way to a command whose leftovers may be kept. They must not keep that too.

use std::os::fd::{AsFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, RecvFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::isatty;

use crate::descriptors::Descriptors;
use crate::writer::reopen_nonblocking;
use boundary_sys::poll::{self, Poll};

/// Dropping it lets go of the caller's input, and ends the command's.
pub struct Input {
    /// The one to poll, since a FIFO that is opened again does not show that its writer had already gone.
    source: OwnedFd,
    /// The one to read where it can be had, since another reader may be quicker.
    nonblocking: Option<OwnedFd>,
    sink: OwnedFd,
    pending: Vec<u8>,
}

impl Input {
    /// `None` for a file or a device, which nobody waits on and nobody types on.
    pub fn interpose(descriptors: &mut Descriptors) -> io::Result<Option<Self>> {
        let kind = |fd| fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
        if !descriptors.get(0).is_some_and(|fd| {
            matches!(kind(fd), Ok(FileType::Fifo | FileType::Socket)) || isatty(fd)
        }) {
            return Ok(None);
        }
        let (reader, sink) = pipe_with(PipeFlags::CLOEXEC)?;
        fs::fcntl_setfl(&sink, OFlags::NONBLOCK)?;
        Ok(descriptors.insert(0, reader).map(|source| {
            let nonblocking = reopen_nonblocking(source.as_fd(), OFlags::RDONLY);
            Self {
                source,
                nonblocking,
                sink,
                pending: Vec::new(),
            }
        }))
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        match self.pending.is_empty() {
            true => poll
                .read(&self.source)
                .watch(&self.sink, PollFlags::empty()),
            false => poll.watch(&self.sink, PollFlags::OUT),
        };
    }

    /// Moves what can be moved without waiting. Returns whether both ends are still open.
    pub fn pump(&mut self, buffer: &mut [u8]) -> bool {
        if poll::is_ready(&self.sink, PollFlags::empty()) {
            return false;
        }
        if self.pending.is_empty() && poll::is_ready(&self.source, PollFlags::IN) {
            match self.read(buffer) {
                Err(Errno::AGAIN) => {}
                Ok(0) | Err(_) => return false,
                Ok(count) => self.pending.extend(&buffer[..count]),
            }
        }
        if !self.pending.is_empty() {
            self.pending
                .drain(..io::write(&self.sink, &self.pending).unwrap_or(0));
        }
        true
    }

    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match net::recv(&self.source, &mut *buffer, RecvFlags::DONTWAIT) {
            Err(Errno::NOTSOCK) => {
                io::read(self.nonblocking.as_ref().unwrap_or(&self.source), buffer)
            }
            received => received.map(|(count, _)| count),
        }
    }
}
