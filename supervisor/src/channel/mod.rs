//! Links two layers with typed messages that never block, and shows each whether the other lives.
//!
//! Each end is held by one single-threaded process, so the end of the stream means that this
//! process is dead. Unlike a parent-death signal, that cannot come too early to be seen.

mod packet;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::message::{Message, Notice, Order};
use crate::writer::print_line;

/// The most messages that each queue holds for a peer that is not reading. Further ones are
/// dropped, so that such a peer cannot make us allocate without bound.
const QUEUE_LIMIT: usize = 4096;

/// The end of a channel that faces the layer below.
pub type DownChannel = Channel<Order, Notice>;
/// The end of a channel that faces the layer above.
pub type UpChannel = Channel<Notice, Order>;

/// One end of a connection, which sends `Out` and receives `In`.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    /// These messages cannot flood, and wait only while the socket is completely full.
    urgent: VecDeque<Out>,
    /// These messages can flood, and wait whenever the socket is not writable.
    backlog: VecDeque<Out>,
    closed: bool,
    incoming: PhantomData<In>,
}

/// Creates both ends of a channel.
pub fn pair() -> Result<(DownChannel, UpChannel), StepError> {
    let (above, below) = socket_pair().step("connect two layers")?;
    Ok((Channel::new(above), Channel::new(below)))
}

/// Creates two connected sockets that keep packets apart and report the peer's end.
pub fn socket_pair() -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )
}

impl<Out: Message, In: Message> Channel<Out, In> {
    /// Wraps a connected `SEQPACKET` socket.
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket,
            urgent: VecDeque::new(),
            backlog: VecDeque::new(),
            closed: false,
            incoming: PhantomData,
        }
    }

    /// Sends a message without waiting. One that is too large arrives with its long strings
    /// shortened. A dead peer is not an error here: it shows in [`Self::is_closed`].
    pub fn send(&mut self, message: Out) {
        if message.can_flood() {
            enqueue(&mut self.backlog, message);
            self.flush();
        } else {
            enqueue(&mut self.urgent, message);
            self.flush_urgent();
        }
    }

    /// Returns the next message, if one is waiting. A malformed one closes the channel.
    pub fn receive(&mut self) -> Option<In> {
        self.flush();
        while !self.closed {
            match packet::receive(&self.socket) {
                // An empty packet marks the end of the stream.
                Ok(packet) if packet.is_empty() => self.closed = true,
                Ok(packet) => match serde_json::from_slice(&packet) {
                    Ok(message) => return Some(message),
                    Err(_) => self.closed = true,
                },
                Err(Errno::AGAIN) => break,
                // The peer left a message of ours unread. What it sent before is still there.
                Err(Errno::CONNRESET) => {}
                Err(_) => self.closed = true,
            }
        }
        None
    }

    /// Returns whether [`Self::receive`] has come to the end of the stream.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Makes `poll` wake when a message arrives, or when a queued one can be sent.
    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if self.closed {
            return;
        }
        let mut flags = PollFlags::IN;
        if !self.urgent.is_empty() || !self.backlog.is_empty() {
            flags |= PollFlags::OUT;
        }
        poll.watch(&self.socket, flags);
    }

    /// Sends the queued messages that there is room for. A Unix socket stops being writable when
    /// it is a quarter full, so the backlog leaves the rest of it to urgent messages.
    fn flush(&mut self) {
        self.flush_urgent();
        while let Some(message) = self.backlog.front()
            && poll::is_ready(&self.socket, PollFlags::OUT)
            && self.transmit(message)
        {
            self.backlog.pop_front();
        }
    }

    fn flush_urgent(&mut self) {
        while let Some(message) = self.urgent.front()
            && self.transmit(message)
        {
            self.urgent.pop_front();
        }
    }

    /// Tries to send a message. Returns false if the socket is full and it has to be tried again.
    fn transmit(&self, message: &Out) -> bool {
        match packet::send(&self.socket, message) {
            Err(Errno::AGAIN) => return false,
            // The peer is gone, which `receive` reports.
            Ok(()) | Err(Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN | Errno::CONNREFUSED) => {}
            Err(errno) => print_line(StepError::new("send a message to another layer", errno)),
        }
        true
    }
}

fn enqueue<T>(queue: &mut VecDeque<T>, message: T) {
    if queue.len() < QUEUE_LIMIT {
        queue.push_back(message);
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
