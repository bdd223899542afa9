//! Holds the command before `exec`, so that the launcher can first lend it the terminal.
//!
//! The command does not know its PID outside the namespace. The kernel translates that PID in the
//! credentials of a message.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use boundary_supervisor::channel::socket_pair;
use boundary_sys::poll::Poll;
use rustix::io::{self, Errno};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, sockopt};
use rustix::process::Pid;

/// The command's end of the gate.
pub(crate) struct StartGate(OwnedFd);

/// The launcher's end of the gate. If the launcher dies, the gate opens.
pub(super) struct GateControl(OwnedFd);

/// Says whether the command has come to the gate.
pub(super) enum Arrival {
    NotYet,
    /// The start failed before the command got that far.
    Never,
    Command(Pid),
}

pub(super) fn pair() -> io::Result<(GateControl, StartGate)> {
    let (control, gate) = socket_pair()?;
    sockopt::set_socket_passcred(&control, true)?;
    Ok((GateControl(control), StartGate(gate)))
}

impl StartGate {
    /// Announces this process to the launcher, and waits until the gate is opened.
    pub(crate) fn pass(&self) {
        if net::send(&self.0, b"?", SendFlags::NOSIGNAL).is_ok() {
            let _ = io::read(&self.0, &mut [0; 1]);
        }
    }
}

impl GateControl {
    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        poll.read(&self.0);
    }

    pub(super) fn arrival(&self) -> Arrival {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let mut data = [IoSliceMut::new(&mut byte)];
        match net::recvmsg(&self.0, &mut data, &mut ancillary, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return Arrival::NotYet,
            Ok(received) if received.bytes > 0 => {}
            _ => return Arrival::Never,
        }
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmCredentials(sender) = message {
                return Arrival::Command(sender.pid);
            }
        }
        Arrival::Never
    }

    pub(super) fn open(self) {
        let _ = net::send(&self.0, b"!", SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}
