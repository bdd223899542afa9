//! Holds the command just before `exec`, until the launcher has learnt its process group.
//!
//! The command does not know its PID outside the namespace. The kernel translates it in the credentials of a message.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use boundary_supervisor::channel::socket_pair;
use boundary_sys::poll::Poll;
use rustix::io::{self, Errno};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, sockopt};
use rustix::process::Pid;

/// The command's end.
pub struct StartGate(OwnedFd);

/// The launcher's end. If the launcher dies, the gate opens.
pub struct Gatekeeper(OwnedFd);

pub enum Arrival {
    NotYet,
    Never,
    Command(Pid),
}

pub fn pair() -> io::Result<(Gatekeeper, StartGate)> {
    let (keeper, gate) = socket_pair()?;
    sockopt::set_socket_passcred(&keeper, true)?;
    Ok((Gatekeeper(keeper), StartGate(gate)))
}

impl StartGate {
    pub fn pass(&self) {
        let _ = net::send(&self.0, b"?", SendFlags::NOSIGNAL)
            .and_then(|_| io::read(&self.0, &mut [0; 1]));
    }
}

impl Gatekeeper {
    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        poll.read(&self.0);
    }

    pub fn arrival(&self) -> Arrival {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        match net::recvmsg(
            &self.0,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::DONTWAIT,
        ) {
            Err(Errno::AGAIN) => Arrival::NotYet,
            Ok(received) if received.bytes > 0 => control
                .drain()
                .find_map(|message| match message {
                    RecvAncillaryMessage::ScmCredentials(sender) => {
                        Some(Arrival::Command(sender.pid))
                    }
                    _ => None,
                })
                .unwrap_or(Arrival::Never),
            _ => Arrival::Never,
        }
    }

    pub fn open(self) {
        let _ = net::send(&self.0, b"!", SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}
