//! Connects the layers of the boundary with the gateway.
//!
//! The boundary process sends its namespaces, and the gateway answers once it serves them. When the
//! tree is gone, the layer that writes the report asks the gateway to finish.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_report::NetworkReport;
use boundary_supervisor::channel::socket_pair;
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::ledger;
use crate::settings::PublishedPort;

/// The gateway has this long to deliver what the commands wrote before they ended.
pub(crate) const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// A layer waits this long for the gateway to finish, and then gives it up.
const FINISH_TIMEOUT: Duration = Duration::from_millis(1000);

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));
const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// The gateway's answer to the namespaces.
pub(crate) type SetUpResult = Result<Vec<PublishedPort>, StepError>;

/// The end that the layers inherit.
pub struct Link {
    socket: OwnedFd,
    ledger: File,
}

/// The end that the gateway holds.
pub struct GatewayEnd {
    pub(crate) socket: OwnedFd,
    pub(crate) ledger: File,
}

/// The sandbox's namespaces. It has one for users only if an ordinary user made it.
pub(crate) struct Namespaces {
    pub(crate) network: OwnedFd,
    pub(crate) user: Option<OwnedFd>,
}

impl Link {
    /// Makes both ends.
    pub fn pair() -> Result<(Self, GatewayEnd), StepError> {
        const STEP: &str = "connect to the gateway";
        let (socket, gateways_socket) = socket_pair().step(STEP)?;
        let ledger = File::from(memfd_create("network", MemfdFlags::CLOEXEC).step(STEP)?);
        let gateway_end = GatewayEnd {
            socket: gateways_socket,
            ledger: ledger.try_clone().step(STEP)?,
        };
        Ok((Self { socket, ledger }, gateway_end))
    }

    /// Hands this process's network to the gateway, which sets it up while we go on.
    pub fn offer_network(&self, has_user_namespace: bool) -> Result<(), StepError> {
        const STEP: &str = "hand the network to the gateway";
        let mut files = vec![File::open("/proc/self/ns/net").step(STEP)?];
        if has_user_namespace {
            files.push(File::open("/proc/self/ns/user").step(STEP)?);
        }
        let descriptors: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        // If the gateway has failed already, `await_set_up` finds its reason.
        let _ = net::sendmsg(
            &self.socket,
            &[IoSlice::new(b".")],
            &mut control,
            SendFlags::NOSIGNAL,
        );
        Ok(())
    }

    /// Waits until the gateway serves the network, and returns the ports that it has published.
    pub fn await_set_up(&self) -> Result<Vec<PublishedPort>, StepError> {
        let mut answer = vec![0; MAX_ANSWER_BYTES];
        let mut received = rustix::io::read(&self.socket, &mut answer);
        // A gateway that left our offer unread causes one error, and its answer comes after that.
        if received.is_err() {
            received = rustix::io::read(&self.socket, &mut answer);
        }
        match serde_json::from_slice::<SetUpResult>(&answer[..received.unwrap_or(0)]) {
            Ok(result) => result,
            Err(_) => Err(StepError::because("start the gateway", "it was killed")),
        }
    }

    /// Has the gateway deliver what is left and exit, and returns its counts. Repeating this is
    /// harmless.
    pub fn finish(&self) -> NetworkReport {
        let _ = net::send(
            &self.socket,
            b".",
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        );
        Poll::default()
            .read(&self.socket)
            .until(Instant::now() + FINISH_TIMEOUT)
            .wait();
        self.counts()
    }

    /// Returns the gateway's counts so far.
    pub fn counts(&self) -> NetworkReport {
        ledger::read_report(&self.ledger)
    }
}

impl GatewayEnd {
    /// Lists the descriptors that the gateway's process must keep open.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.socket.as_fd(), self.ledger.as_fd()]
    }
}

/// Receives the offer of [`Link::offer_network`]. Returns `None` if the run has ended instead.
pub(crate) fn receive_namespaces(socket: &OwnedFd) -> Option<Namespaces> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let slices = &mut [IoSliceMut::new(&mut byte)];
    net::recvmsg(socket, slices, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
    let RecvAncillaryMessage::ScmRights(mut descriptors) = control.drain().next()? else {
        return None;
    };
    Some(Namespaces {
        network: descriptors.next()?,
        user: descriptors.next(),
    })
}

pub(crate) fn answer(socket: &OwnedFd, result: &SetUpResult) {
    let json = serde_json::to_vec(result).unwrap_or_default();
    let _ = net::send(socket, &json, SendFlags::NOSIGNAL);
}
