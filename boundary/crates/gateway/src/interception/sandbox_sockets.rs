//! Makes sockets in the sandbox's network, for a gateway that itself stays in the host's.
//!
//! A socket belongs for ever to the network of the thread that made it. Changing networks takes
//! capabilities that the gateway does not keep, so one thread stays in the sandbox's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use boundary_sys::error::{Step, StepError};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use socket2::{Domain, Socket, Type};

use super::InterceptingSockets;
use crate::privileges::drop_capabilities;

const STACK_BYTES: usize = 256 * 1024;

/// The handle on the thread that is in the sandbox's network.
pub(crate) struct SandboxSockets {
    requests: Sender<Domain>,
    sockets: Receiver<io::Result<Socket>>,
}

impl SandboxSockets {
    /// Starts the thread, which first sets up the interception in that network namespace.
    pub(crate) fn start(network: OwnedFd) -> Result<(Self, InterceptingSockets), StepError> {
        const STEP: &str = "start the gateway's second thread";
        let (set_up_sender, set_up) = mpsc::channel();
        let (requests, domains) = mpsc::channel();
        let (socket_sender, sockets) = mpsc::channel();
        let work = move || {
            let _ = set_up_sender.send(enter_and_set_up(network));
            for domain in domains {
                let _ = socket_sender.send(Socket::new(domain, Type::STREAM.nonblocking(), None));
            }
        };
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn(work).step(STEP)?;
        match set_up.recv() {
            Ok(intercepting) => Ok((Self { requests, sockets }, intercepting?)),
            Err(error) => Err(StepError::because(STEP, error)),
        }
    }

    /// Returns a TCP socket that does not block. The thread has nothing else to do, so waiting for
    /// it takes only microseconds.
    pub(crate) fn tcp_socket(&self, domain: Domain) -> io::Result<Socket> {
        self.requests.send(domain).map_err(io::Error::other)?;
        self.sockets.recv().map_err(io::Error::other)?
    }
}

fn enter_and_set_up(network: OwnedFd) -> Result<InterceptingSockets, StepError> {
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))
        .step("enter the sandbox's network")?;
    let sockets = InterceptingSockets::set_up()?;
    drop_capabilities(false)?;
    Ok(sockets)
}
