//! One of the command's output streams on its way to the caller.
//!
//! It is copied. A splice is no faster, and takes a whole page of the caller's pipe however little it moves.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::event::PollFlags;
use rustix::io::{self, Errno};
use rustix::pipe;

use super::cap::Cap;
use crate::writer::NonBlockingWriter;
use boundary_sys::error::StepError;
use boundary_sys::poll::{self, Poll};

pub const CHUNK: usize = 64 * 1024;
/// The most that an ordinary user's pipe holds, and more than a terminal does.
const PIPE_LIMIT: usize = 1024 * 1024;
/// A stream that has carried this much gets a pipe of [`WIDE_PIPE`], so that the command sleeps a quarter as often.
/// The others do not, since all of a user's pipes share one quota.
const BULK: u64 = 1024 * 1024;
const WIDE_PIPE: usize = 256 * 1024;
/// How many chunks are moved before the clock and the orders get their turn.
const TURN: usize = 16;

pub struct Stream {
    /// Non-blocking. Closed when the reader has gone, so that the command finds out as it would have.
    source: Option<OwnedFd>,
    sink: Option<NonBlockingWriter>,
    cap: Option<Cap>,
    pending: VecDeque<u8>,
    /// Whether nothing more is read for the caller.
    is_sealed: bool,
    pub tally: Tally,
    pub has_lost_reader: bool,
    /// Whether the source stays open even then, for a job's log to come. What arrives until then is dropped.
    pub outlives_reader: bool,
}

#[derive(Default)]
pub struct Tally {
    /// Written by the command.
    pub bytes: u64,
    pub cut: u64,
    pub delivered: u64,
    pub dropped: u64,
    pub failure: Option<StepError>,
}

impl Stream {
    pub fn new(source: OwnedFd, sink: Option<OwnedFd>, limit: Option<usize>) -> Self {
        Self {
            source: Some(source),
            sink: sink.map(NonBlockingWriter::new),
            cap: limit.map(Cap::new),
            pending: VecDeque::new(),
            is_sealed: false,
            tally: Tally::default(),
            has_lost_reader: false,
            outlives_reader: false,
        }
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(source) = self.source.as_ref().filter(|_| self.appetite() > 0) {
            poll.read(source);
        }
        // Watched even with nothing to write, to learn that the reader has gone.
        if let Some(sink) = &self.sink {
            poll.watch(
                sink,
                if self.pending.is_empty() {
                    PollFlags::empty()
                } else {
                    PollFlags::OUT
                },
            );
        }
    }

    /// How much to read next. A slow reader holds the command back as it would unwrapped, until the cap makes that
    /// needless. Whatever the reader takes is replaced at once, or the command would seem idle meanwhile.
    fn appetite(&self) -> usize {
        match &self.cap {
            _ if self.is_sealed => 0,
            Some(cap) if cap.head_room() == 0 => CHUNK,
            _ => CHUNK.saturating_sub(self.pending.len()),
        }
    }

    /// Written by the command, and not yet read by us.
    fn unread(&self) -> u64 {
        self.source
            .as_ref()
            .and_then(|source| io::ioctl_fionread(source).ok())
            .unwrap_or(0)
    }

    pub fn pump(&mut self, buffer: &mut [u8]) {
        if self
            .sink
            .as_ref()
            .is_some_and(|sink| poll::is_ready(sink, PollFlags::empty()))
        {
            self.lose_reader(Errno::PIPE);
        }
        self.flush();
        let was_bulk = self.tally.bytes >= BULK;
        for _ in 0..TURN {
            let appetite = self.appetite();
            let moved = appetite > 0 && self.take_in(&mut buffer[..appetite]);
            self.flush();
            if !moved {
                break;
            }
        }
        if !was_bulk && self.tally.bytes >= BULK {
            self.widen();
        }
    }

    /// The command may have made it wider still.
    fn widen(&self) {
        if let Some(source) = &self.source
            && pipe::fcntl_getpipe_size(source).is_ok_and(|size| size < WIDE_PIPE)
        {
            let _ = pipe::fcntl_setpipe_size(source, WIDE_PIPE);
        }
    }

    fn take_in(&mut self, buffer: &mut [u8]) -> bool {
        let read = self.read(buffer);
        let mut bytes = self.cap.as_mut().map_or(read, |cap| cap.admit(read));
        if self.pending.is_empty() && !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)..];
        }
        self.pending.extend(bytes);
        !read.is_empty()
    }

    /// What the command has written, if anything.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        match self
            .source
            .as_ref()
            .map(|source| io::read(source, &mut *buffer))
        {
            None | Some(Err(Errno::AGAIN)) => {}
            // A terminal reports its end as an error.
            Some(Ok(0) | Err(_)) => self.end(),
            Some(Ok(count)) => {
                self.tally.bytes += count as u64;
                return &buffer[..count];
            }
        }
        &[]
    }

    /// Returns how many bytes are dealt with.
    fn write(&mut self, bytes: &[u8]) -> usize {
        if self.has_lost_reader {
            self.tally.dropped += bytes.len() as u64;
            return bytes.len();
        }
        match self
            .sink
            .as_ref()
            .map_or(Ok(bytes.len()), |sink| sink.write(bytes))
        {
            Ok(written) => {
                self.tally.delivered += written as u64;
                written
            }
            Err(Errno::AGAIN) => 0,
            Err(errno) => {
                self.lose_reader(errno);
                self.tally.dropped += bytes.len() as u64;
                bytes.len()
            }
        }
    }

    fn flush(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        while !pending.is_empty() && self.sink.is_some() {
            match self.write(pending.as_slices().0) {
                0 => break,
                written => drop(pending.drain(..written)),
            }
        }
        self.pending = pending;
        if self.sink.is_none() || (self.source.is_none() && self.pending.is_empty()) {
            self.let_go();
        }
    }

    fn end(&mut self) {
        self.source = None;
        self.release_tail();
    }

    fn release_tail(&mut self) {
        self.tally.cut += self
            .cap
            .as_mut()
            .map_or(0, |cap| cap.release(&mut self.pending));
    }

    fn lose_reader(&mut self, errno: Errno) {
        if ![Errno::PIPE, Errno::CONNRESET, Errno::IO].contains(&errno) {
            self.tally.failure = Some(StepError::new("deliver the command's output", errno));
        }
        self.has_lost_reader = true;
        if self.outlives_reader {
            self.release_tail();
            self.cap = None;
        } else {
            let unread = self.unread();
            self.tally.bytes += unread;
            self.tally.dropped += unread;
            self.end();
        }
        self.let_go();
    }

    /// Takes in all that the command has written so far, and no more after that.
    pub fn seal(&mut self, buffer: &mut [u8]) {
        // Bounded, because a job or a survivor may still be writing.
        let enough = self.tally.bytes + self.unread().max(PIPE_LIMIT as u64);
        self.is_sealed = true;
        while self.tally.bytes < enough && self.take_in(buffer) {}
        self.release_tail();
        self.flush();
    }

    pub fn is_delivered(&self) -> bool {
        self.pending.is_empty()
    }

    /// Makes the caller's pipe larger, so that what is left can wait there for its reader without us.
    pub fn leave_in_pipe(&mut self) {
        if let Some(sink) = self.sink.as_ref().filter(|_| !self.pending.is_empty()) {
            let _ = pipe::fcntl_setpipe_size(sink, PIPE_LIMIT);
            self.flush();
        }
    }

    /// Closes the caller's descriptor, and counts what it has not taken.
    pub fn let_go(&mut self) {
        self.sink = None;
        self.tally.dropped += std::mem::take(&mut self.pending).len() as u64;
    }

    /// From now on [`Self::read`] is the only way out.
    pub fn divert(&mut self) {
        self.let_go();
        (self.cap, self.is_sealed, self.tally) = (None, false, Tally::default());
    }
}
