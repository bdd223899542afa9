//! The link between two layers: typed messages that never block, and a lifeline.
//!
//! Each end is held by one single-threaded process, so the end of the stream means that this process is dead. Unlike
//! a parent-death signal, that cannot come too early to be seen.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::message::{Message, Notice, Order};
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::{self, Poll};

/// The largest message. A report with full lists is well under it.
const MESSAGE_LIMIT: usize = 64 * 1024;
/// How many messages wait for a peer that is not reading, before more are dropped.
const BACKLOG_LIMIT: usize = 4096;

/// The end that faces the layer below.
pub type DownChannel = Channel<Order, Notice>;
/// The end that faces the layer above.
pub type UpChannel = Channel<Notice, Order>;

pub struct Channel<Out, In> {
    socket: OwnedFd,
    backlog: VecDeque<Out>,
    closed: bool,
    incoming: PhantomData<In>,
}

pub fn pair() -> Result<(DownChannel, UpChannel), StepError> {
    let (above, below) = socket_pair().step("connect two layers")?;
    Ok((Channel::new(above), Channel::new(below)))
}

pub fn socket_pair() -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )
}

impl<Out: Message, In: Message> Channel<Out, In> {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket,
            backlog: VecDeque::new(),
            closed: false,
            incoming: PhantomData,
        }
    }

    /// Sends without waiting. A dead peer is not an error here: it shows in [`Self::is_closed`].
    pub fn send(&mut self, message: Out) {
        if !message.can_flood() {
            self.transmit(&message);
        } else if self.backlog.len() < BACKLOG_LIMIT {
            self.backlog.push_back(message);
            self.flush();
        }
    }

    /// The next message, if one is waiting. One that makes no sense closes the channel.
    pub fn receive(&mut self) -> Option<In> {
        self.flush();
        while !self.closed {
            match self.read_packet() {
                Err(Errno::AGAIN) => break,
                // The peer left a message of ours unread. What it sent before is still there.
                Err(Errno::CONNRESET) => {}
                packet => {
                    let message = packet
                        .ok()
                        .filter(|packet| !packet.is_empty())
                        .and_then(|packet| serde_json::from_slice(&packet).ok());
                    self.closed = message.is_none();
                    return message;
                }
            }
        }
        None
    }

    fn read_packet(&self) -> rustix::io::Result<Vec<u8>> {
        let (_, size) = net::recv(
            &self.socket,
            &mut [0; 0],
            RecvFlags::DONTWAIT | RecvFlags::PEEK | RecvFlags::TRUNC,
        )?;
        let mut packet = vec![0; size.min(MESSAGE_LIMIT)];
        net::recv(&self.socket, &mut packet, RecvFlags::DONTWAIT).map(|_| packet)
    }

    /// Whether [`Self::receive`] has come to the end of the stream.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if !self.closed {
            let room = if self.backlog.is_empty() {
                PollFlags::empty()
            } else {
                PollFlags::OUT
            };
            poll.watch(&self.socket, PollFlags::IN | room);
        }
    }

    /// A Unix socket stops being writable when it is a quarter full, which leaves the rest for urgent messages.
    fn flush(&mut self) {
        while !self.backlog.is_empty() && poll::is_ready(&self.socket, PollFlags::OUT) {
            if let Some(message) = self.backlog.pop_front() {
                self.transmit(&message);
            }
        }
    }

    fn transmit(&self, message: &Out) {
        if let Ok(bytes) = serde_json::to_vec(message) {
            let _ = net::send(
                &self.socket,
                &bytes,
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            );
        }
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Recipient;
    use boundary_report::Cause;
    use boundary_sys::signal::Signal;

    #[test]
    fn a_flood_of_signals_loses_neither_them_nor_the_stop() {
        let (mut above, mut below) = pair().unwrap();
        let stop = Order::Stop(Cause::Signal, Signal::TERM);
        (0..2000).for_each(|_| above.send(Order::Forward(Signal::USR1, Recipient::Main)));
        above.send(stop);
        let mut received: Vec<_> = std::iter::from_fn(|| below.receive()).collect();
        assert_eq!(received.last(), Some(&stop));
        received.extend(std::iter::from_fn(|| {
            above.receive().map_or_else(|| below.receive(), |_| None)
        }));
        assert_eq!(received.len(), 2001);
    }

    #[test]
    fn the_last_message_of_a_peer_that_left_ours_unread_arrives() {
        let (mut above, mut below) = pair().unwrap();
        above.send(Order::Kill(Cause::Signal));
        below.send(Notice::Killing);
        drop(below);
        assert_eq!(above.receive(), Some(Notice::Killing));
        assert_eq!((above.receive(), above.is_closed()), (None, true));
    }
}
