//! Copies one of the command's output streams to the caller.
//!
//! `splice` would be no faster, and takes a page of the caller's pipe however little it moves.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use boundary_sys::error::StepError;
use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::io::{self, Errno};
use rustix::pipe;

use super::cap::Cap;
use crate::writer::NonBlockingWriter;

pub(super) const CHUNK_SIZE: usize = 64 * 1024;
/// How many chunks are moved before deadlines and orders are looked at again.
const CHUNKS_PER_PUMP: usize = 16;
/// The most that an ordinary user's pipe holds, which is more than a terminal does.
const MAX_PIPE_SIZE: usize = 1024 * 1024;
/// A stream that has carried this much gets a larger pipe, so that the command sleeps a quarter as
/// often. The others do not, because all of a user's pipes share one quota.
const BULK_THRESHOLD: u64 = 1024 * 1024;
const BULK_PIPE_SIZE: usize = 256 * 1024;

pub(super) struct Stream {
    /// Our non-blocking end of the command's output. It is closed when the caller's reader has
    /// gone, so that the command finds out as it would without us.
    source: Option<OwnedFd>,
    /// The caller's descriptor.
    sink: Option<NonBlockingWriter>,
    cap: Option<Cap>,
    /// These bytes have been read, and the sink has not taken them yet.
    pending: VecDeque<u8>,
    /// Once this is set, nothing more is read for the caller.
    is_sealed: bool,
    has_lost_reader: bool,
    /// If this is set, the source stays open after the reader has gone, because a job's log may
    /// take over. What arrives until then is dropped.
    pub(super) outlives_reader: bool,
    pub(super) totals: Totals,
}

/// What has become of a stream's bytes.
#[derive(Default)]
pub(super) struct Totals {
    /// The command wrote these.
    pub(super) written: u64,
    /// The cap removed these.
    pub(super) cut: u64,
    /// The caller's descriptor took these.
    pub(super) delivered: u64,
    /// These could not be delivered.
    pub(super) dropped: u64,
    pub(super) failure: Option<StepError>,
}

impl Stream {
    pub(super) fn new(source: OwnedFd, sink: Option<OwnedFd>, cap: Option<usize>) -> Self {
        Self {
            source: Some(source),
            sink: sink.map(NonBlockingWriter::new),
            cap: cap.map(Cap::new),
            pending: VecDeque::new(),
            is_sealed: false,
            has_lost_reader: false,
            outlives_reader: false,
            totals: Totals::default(),
        }
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(source) = &self.source
            && self.next_read_size() > 0
        {
            poll.read(source);
        }
        let Some(sink) = &self.sink else { return };
        if self.pending.is_empty() {
            // With no flags, the sink is ready only when its reader has gone.
            poll.watch(sink, PollFlags::empty());
        } else {
            poll.watch(sink, PollFlags::OUT);
        }
    }

    /// A slow reader holds the command back as it would without us, until the cap makes that
    /// needless. What the reader takes is replaced at once, or the command would seem idle.
    fn next_read_size(&self) -> usize {
        if self.is_sealed {
            return 0;
        }
        if self.cap.as_ref().is_some_and(Cap::is_head_full) {
            return CHUNK_SIZE;
        }
        CHUNK_SIZE.saturating_sub(self.pending.len())
    }

    /// Counts the bytes that the command has written and we have not read yet.
    fn unread(&self) -> u64 {
        match &self.source {
            Some(source) => io::ioctl_fionread(source).unwrap_or(0),
            None => 0,
        }
    }

    /// Moves what can be moved without waiting.
    pub(super) fn pump(&mut self, buffer: &mut [u8]) {
        if let Some(sink) = &self.sink
            && poll::is_ready(sink, PollFlags::empty())
        {
            self.handle_lost_reader();
        }
        self.flush();
        let was_bulk = self.totals.written >= BULK_THRESHOLD;
        for _ in 0..CHUNKS_PER_PUMP {
            let size = self.next_read_size();
            let has_read = size > 0 && self.copy_chunk(&mut buffer[..size]);
            self.flush();
            if !has_read {
                break;
            }
        }
        if !was_bulk && self.totals.written >= BULK_THRESHOLD {
            self.enlarge_source();
        }
    }

    fn enlarge_source(&self) {
        // The command may have made its pipe larger still.
        if let Some(source) = &self.source
            && pipe::fcntl_getpipe_size(source).is_ok_and(|size| size < BULK_PIPE_SIZE)
        {
            let _ = pipe::fcntl_setpipe_size(source, BULK_PIPE_SIZE);
        }
    }

    /// Reads once, and writes or queues what the cap lets through. Returns whether it read any.
    fn copy_chunk(&mut self, buffer: &mut [u8]) -> bool {
        let chunk = self.read(buffer);
        let mut bytes = match &mut self.cap {
            Some(cap) => cap.admit(chunk),
            None => chunk,
        };
        if self.pending.is_empty() && !bytes.is_empty() {
            let consumed = self.write(bytes);
            bytes = &bytes[consumed..];
        }
        self.pending.extend(bytes);
        !chunk.is_empty()
    }

    /// Reads what the command has written, which may be nothing.
    pub(super) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let Some(source) = &self.source else {
            return &[];
        };
        match io::read(source, &mut *buffer) {
            Err(Errno::AGAIN) => &[],
            // A terminal reports its end as an error.
            Ok(0) | Err(_) => {
                self.close_source();
                &[]
            }
            Ok(count) => {
                self.totals.written += count as u64;
                &buffer[..count]
            }
        }
    }

    /// Returns how many bytes were delivered or dropped.
    fn write(&mut self, bytes: &[u8]) -> usize {
        if !self.has_lost_reader {
            let result = match &self.sink {
                Some(sink) => sink.write(bytes),
                None => Ok(bytes.len()),
            };
            match result {
                Ok(count) => {
                    self.totals.delivered += count as u64;
                    return count;
                }
                Err(Errno::AGAIN) => return 0,
                // A pipe, a socket and a terminal each say in their own way that the reader left.
                Err(Errno::PIPE | Errno::CONNRESET | Errno::IO) => {}
                Err(errno) => {
                    let failure = StepError::new("deliver the command's output", errno);
                    self.totals.failure = Some(failure);
                }
            }
            self.handle_lost_reader();
        }
        self.totals.dropped += bytes.len() as u64;
        bytes.len()
    }

    fn flush(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        while !pending.is_empty() && self.sink.is_some() {
            let consumed = self.write(pending.as_slices().0);
            if consumed == 0 {
                break;
            }
            pending.drain(..consumed);
        }
        self.pending = pending;
        let is_complete = self.source.is_none() && self.pending.is_empty();
        if is_complete || self.sink.is_none() {
            self.close_sink();
        }
    }

    fn close_source(&mut self) {
        self.source = None;
        self.queue_tail();
    }

    fn queue_tail(&mut self) {
        if let Some(cap) = &mut self.cap {
            self.totals.cut += cap.release(&mut self.pending);
        }
    }

    fn handle_lost_reader(&mut self) {
        self.has_lost_reader = true;
        if self.outlives_reader {
            self.queue_tail();
            self.cap = None;
        } else {
            let unread = self.unread();
            self.totals.written += unread;
            self.totals.dropped += unread;
            self.close_source();
        }
        self.close_sink();
    }

    /// Returns whether the reader has gone and the command should learn of that.
    pub(super) fn is_broken(&self) -> bool {
        self.has_lost_reader && !self.outlives_reader
    }

    /// Takes in all that the command has written so far, and no more after that.
    pub(super) fn seal(&mut self, buffer: &mut [u8]) {
        // The loop is bounded, because a job or a survivor may still be writing.
        let limit = self.totals.written + self.unread().max(MAX_PIPE_SIZE as u64);
        self.is_sealed = true;
        while self.totals.written < limit {
            if !self.copy_chunk(buffer) {
                break;
            }
        }
        self.queue_tail();
        self.flush();
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.pending.is_empty()
    }

    /// Enlarges the caller's pipe, so that what is left can wait there for its reader without us.
    pub(super) fn leave_in_pipe(&mut self) {
        if let Some(sink) = &self.sink
            && !self.pending.is_empty()
        {
            let _ = pipe::fcntl_setpipe_size(sink, MAX_PIPE_SIZE);
            self.flush();
        }
    }

    /// Closes the caller's descriptor, and counts what it has not taken as dropped.
    pub(super) fn close_sink(&mut self) {
        self.sink = None;
        self.totals.dropped += std::mem::take(&mut self.pending).len() as u64;
    }

    /// Starts afresh with no sink and no cap. From now on only [`Self::read`] takes bytes out.
    pub(super) fn detach_from_caller(&mut self) {
        self.close_sink();
        self.cap = None;
        self.is_sealed = false;
        self.totals = Totals::default();
    }
}
