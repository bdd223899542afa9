//! The socket on which each new command hands its listener to the helper.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_supervisor::channel::socket_pair;
use boundary_sys::error::{Step, StepError};
use boundary_sys::seccomp_listener::Listener;
use rustix::fs::{self, Mode, OFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::id_changes::OtherIdsFlag;
use crate::denials::DenialQuery;
use crate::mount::OwnFiles;

/// This holds the numbers of more overlays than a workspace may have. Any that are cut off at the
/// end count as the host's.
const MAX_MESSAGE_BYTES: usize = 32 << 10;
const MAX_DESCRIPTORS: usize = 4;

pub struct CommandEnd {
    socket: OwnedFd,
    /// This is made ahead, because the command's process must not allocate.
    message: Vec<u8>,
    /// This is set if the commands run in an image.
    pub(crate) user_namespace: Option<OwnedFd>,
    /// This is set if the command that is about to start is observed.
    observation: Option<ObservationEnds>,
    pub(crate) other_ids: OtherIdsFlag,
}

pub struct HelperEnd {
    socket: OwnedFd,
    pub(super) other_ids: OtherIdsFlag,
}

/// What the helper needs to record a command's denials.
pub(super) struct ObservationEnds {
    pub(super) socket: OwnedFd,
    /// The sandbox's `/`.
    pub(super) root: OwnedFd,
}

/// What a new command sends. A descriptor is missing if the helper has none to spare.
pub(super) struct Handover {
    pub(super) listener: Option<Listener>,
    pub(super) observation: Option<ObservationEnds>,
    pub(super) user_namespace: Option<OwnedFd>,
    /// The device numbers of the workspace's overlays.
    pub(super) devices: Vec<u64>,
    /// This is set if no other files may become set-id.
    pub(super) own_files: Option<OwnFiles>,
}

pub fn channel() -> Result<(CommandEnd, HelperEnd), StepError> {
    let (socket, helpers_end) = socket_pair().step("connect to the sandbox's helper")?;
    let other_ids = OtherIdsFlag::new()?;
    let command_end = CommandEnd {
        socket,
        message: Vec::new(),
        user_namespace: None,
        observation: None,
        other_ids,
    };
    let helper_end = HelperEnd {
        socket: helpers_end,
        other_ids,
    };
    Ok((command_end, helper_end))
}

impl CommandEnd {
    /// The message has the number of devices, the devices, and then the numbers of `own_files`.
    pub(crate) fn describe_mounts(&mut self, devices: &[u64], own_files: Option<&OwnFiles>) {
        let mut numbers = vec![devices.len() as u64];
        numbers.extend(devices);
        if let Some(own) = own_files {
            numbers.push(own.tmpfs_device);
            numbers.extend(&own.overlay_mounts);
        }
        self.message = numbers.iter().flat_map(|it| it.to_ne_bytes()).collect();
    }

    /// Has the helper record the denials of the next command. The caller must be in the sandbox.
    pub(crate) fn observe(&mut self) -> Result<DenialQuery, StepError> {
        let (query, socket) = socket_pair().step("connect to the sandbox's helper")?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = fs::open("/", flags, Mode::empty()).step("open the sandbox's root")?;
        self.observation = Some(ObservationEnds { socket, root });
        Ok(DenialQuery(query))
    }

    /// This allocates nothing, so it can run after `vfork`.
    pub(crate) fn send(&self, listener: &Listener) -> Result<(), StepError> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let optional = [
            self.observation.as_ref().map(|ends| &ends.socket),
            self.observation.as_ref().map(|ends| &ends.root),
            self.user_namespace.as_ref(),
        ];
        let (mut descriptors, mut count) = ([listener.as_fd(); MAX_DESCRIPTORS], 1);
        for descriptor in optional.into_iter().flatten() {
            descriptors[count] = descriptor.as_fd();
            count += 1;
        }
        control.push(SendAncillaryMessage::ScmRights(&descriptors[..count]));
        let message = [IoSlice::new(&self.message)];
        sendmsg(&self.socket, &message, &mut control, SendFlags::NOSIGNAL)
            .step("reach the sandbox's helper")?;
        Ok(())
    }
}

impl HelperEnd {
    /// Returns `None` once the other end is closed.
    pub(super) fn receive(&self, is_observed: bool) -> Option<Handover> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut bytes = vec![0; MAX_MESSAGE_BYTES];
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        let received =
            recvmsg(&self.socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
        let (mut listener, mut observation, mut user_namespace) = (None, None, None);
        if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
            listener = descriptors.next().map(Listener::adopt);
            if is_observed
                && let (Some(socket), Some(root)) = (descriptors.next(), descriptors.next())
            {
                observation = Some(ObservationEnds { socket, root });
            }
            user_namespace = descriptors.next();
        }
        if received.bytes == 0 && listener.is_none() {
            return None;
        }
        let (numbers, _) = bytes[..received.bytes].as_chunks();
        let mut numbers = numbers.iter().map(|it| u64::from_ne_bytes(*it));
        let device_count = numbers.next().unwrap_or(0) as usize;
        let devices = numbers.by_ref().take(device_count).collect();
        let own_files = numbers.next().map(|tmpfs_device| OwnFiles {
            tmpfs_device,
            overlay_mounts: numbers.collect(),
        });
        Some(Handover {
            listener,
            observation,
            user_namespace,
            devices,
            own_files,
        })
    }
}

impl AsFd for HelperEnd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
