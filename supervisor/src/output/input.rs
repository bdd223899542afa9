//! Copies the caller's input to a command whose leftovers may be kept.
//!
//! If they held the caller's own descriptor, they could go on reading it after the call is over.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, RecvFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::isatty;

use crate::descriptors::Descriptors;
use crate::writer::{file_type, reopen_nonblocking};

/// The pipe that is the command's input. Dropping it closes the caller's input and ends the
/// command's.
pub(super) struct InputPipe {
    /// We poll this, because a FIFO that is opened again does not show that its writer had gone.
    source: OwnedFd,
    /// We read this copy if there is one, because another reader may take the bytes after the poll.
    nonblocking_source: Option<OwnedFd>,
    sink: OwnedFd,
    pending: Vec<u8>,
}

impl InputPipe {
    /// Puts a pipe in place of descriptor 0, unless leftovers could do no harm by holding it.
    pub(super) fn interpose(descriptors: &mut Descriptors) -> io::Result<Option<Self>> {
        if !descriptors.get(0).is_some_and(has_live_writer) {
            return Ok(None);
        }
        let (reader, sink) = pipe_with(PipeFlags::CLOEXEC)?;
        fs::fcntl_setfl(&sink, OFlags::NONBLOCK)?;
        let Some(source) = descriptors.insert(0, reader) else {
            return Ok(None);
        };
        Ok(Some(Self {
            nonblocking_source: reopen_nonblocking(source.as_fd(), OFlags::RDONLY),
            source,
            sink,
            pending: Vec::new(),
        }))
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if self.pending.is_empty() {
            poll.read(&self.source);
            // With no flags, the sink is ready only when the command has closed its input.
            poll.watch(&self.sink, PollFlags::empty());
        } else {
            poll.watch(&self.sink, PollFlags::OUT);
        }
    }

    /// Moves what can be moved without waiting. Returns whether both ends are still open.
    pub(super) fn pump(&mut self, buffer: &mut [u8]) -> bool {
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
        if !self.pending.is_empty()
            && let Ok(written) = io::write(&self.sink, &self.pending)
        {
            self.pending.drain(..written);
        }
        true
    }

    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match net::recv(&self.source, &mut *buffer, RecvFlags::DONTWAIT) {
            Ok((count, _)) => Ok(count),
            Err(Errno::NOTSOCK) => {
                let source = self.nonblocking_source.as_ref().unwrap_or(&self.source);
                io::read(source, buffer)
            }
            Err(errno) => Err(errno),
        }
    }
}

/// Returns whether a process or a person is at the other end, which is not so for a file.
fn has_live_writer(fd: BorrowedFd<'_>) -> bool {
    matches!(file_type(fd), Ok(FileType::Fifo | FileType::Socket)) || isatty(fd)
}
