//! The socket on which each new command hands its listener to the helper.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_supervisor::channel::socket_pair;
use boundary_sys::error::{Step, StepError};
use boundary_sys::seccomp_listener::Listener;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// This holds the device numbers of more overlays than a workspace may have.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub struct CommandEnd {
    socket: OwnedFd,
    /// This is made ahead, because the command's process must not allocate.
    message: Vec<u8>,
}

pub struct HelperEnd(OwnedFd);

pub fn channel() -> Result<(CommandEnd, HelperEnd), StepError> {
    let (socket, helpers_end) = socket_pair().step("connect to the helper for renames")?;
    let command_end = CommandEnd {
        socket,
        message: Vec::new(),
    };
    Ok((command_end, HelperEnd(helpers_end)))
}

impl CommandEnd {
    pub(crate) fn set_devices(&mut self, devices: &[u64]) {
        self.message = devices.iter().flat_map(|it| it.to_ne_bytes()).collect();
    }

    /// This allocates nothing, so it can run after `vfork`.
    pub(crate) fn send(&self, listener: &Listener) -> Result<(), StepError> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [listener.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let message = [IoSlice::new(&self.message)];
        sendmsg(&self.socket, &message, &mut control, SendFlags::NOSIGNAL)
            .step("reach the workspace's helper for renames")?;
        Ok(())
    }
}

impl HelperEnd {
    /// Returns a listener with the device numbers, or `None` once the other end is closed. The
    /// listener is missing if this process has no descriptor to spare.
    pub(super) fn receive(&self) -> Option<(Option<Listener>, Vec<u64>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut bytes = vec![0; MAX_MESSAGE_BYTES];
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        let received = recvmsg(&self.0, buffers, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
        let mut listener = None;
        if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
            listener = descriptors.next().map(Listener::adopt);
        }
        if received.bytes == 0 && listener.is_none() {
            return None;
        }
        let (numbers, _) = bytes[..received.bytes].as_chunks();
        Some((
            listener,
            numbers.iter().map(|it| u64::from_ne_bytes(*it)).collect(),
        ))
    }
}

impl AsFd for HelperEnd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
