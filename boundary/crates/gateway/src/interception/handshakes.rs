//! Completes or refuses the connections whose first packet the firewall has held back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use socket2::Socket;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::packet::Syn;

/// On a loopback a handshake ends within the call that begins it, unless the client has given up.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection's source and destination.
type Endpoints = (SocketAddr, SocketAddr);

pub(crate) struct Handshakes {
    /// These sockets send whole IP packets into the sandbox, with the gateway's mark.
    raw_ipv4: Socket,
    raw_ipv6: Option<Socket>,
    /// An entry has a sender once its connection is expected at a listener.
    pending: RefCell<HashMap<Endpoints, Option<oneshot::Sender<TcpStream>>>>,
}

impl Handshakes {
    pub(super) fn new(raw_ipv4: Socket, raw_ipv6: Option<Socket>) -> Self {
        Self {
            raw_ipv4,
            raw_ipv6,
            pending: RefCell::default(),
        }
    }

    /// Takes charge of a connection. Returns `None` if this SYN only repeats one that is pending.
    pub(crate) fn begin(self: &Rc<Self>, syn: Syn) -> Option<Handshake> {
        match self
            .pending
            .borrow_mut()
            .entry((syn.source, syn.destination))
        {
            Entry::Vacant(entry) => entry.insert(None),
            Entry::Occupied(entry) => {
                if entry.get().is_some() {
                    self.send(&syn.rebuild(), syn.destination.ip());
                }
                return None;
            }
        };
        Some(Handshake {
            handshakes: Rc::clone(self),
            syn,
            is_accepted: false,
        })
    }

    /// Passes a connection that a listener has accepted to whoever expects it.
    pub(crate) fn deliver(&self, stream: TcpStream, source: SocketAddr, destination: SocketAddr) {
        // A packet's addresses have no scope, which those of a link-local socket have.
        let plain = |address: SocketAddr| SocketAddr::new(address.ip(), address.port());
        let endpoints = (plain(source), plain(destination));
        if let Some(entry) = self.pending.borrow_mut().get_mut(&endpoints)
            && let Some(sender) = entry.take()
        {
            let _ = sender.send(stream);
        }
    }

    /// Returns whether more than one connection is being opened.
    pub(crate) fn has_several(&self) -> bool {
        self.pending.borrow().len() > 1
    }

    /// A packet that cannot be sent is lost, and the client then repeats its SYN.
    fn send(&self, packet: &[u8], to: IpAddr) {
        let socket = match to {
            IpAddr::V4(_) => Some(&self.raw_ipv4),
            IpAddr::V6(_) => self.raw_ipv6.as_ref(),
        };
        if let Some(socket) = socket {
            let _ = socket.send_to(packet, &SocketAddr::new(to, 0).into());
        }
    }
}

/// A `connect` in the sandbox that waits for its answer. Dropping this refuses it.
pub(crate) struct Handshake {
    handshakes: Rc<Handshakes>,
    syn: Syn,
    is_accepted: bool,
}

impl Handshake {
    pub(crate) fn destination(&self) -> SocketAddr {
        self.syn.destination
    }

    /// Lets the `connect` succeed. Returns `None` if the client has given up meanwhile.
    pub(crate) async fn accept(mut self) -> Option<TcpStream> {
        let (sender, receiver) = oneshot::channel();
        let Self {
            handshakes, syn, ..
        } = &self;
        let endpoints = (syn.source, syn.destination);
        handshakes
            .pending
            .borrow_mut()
            .insert(endpoints, Some(sender));
        handshakes.send(&syn.rebuild(), syn.destination.ip());
        let stream = timeout(ACCEPT_TIMEOUT, receiver).await.ok()?.ok()?;
        self.is_accepted = true;
        Some(stream)
    }
}

impl Drop for Handshake {
    fn drop(&mut self) {
        let Self {
            handshakes, syn, ..
        } = &*self;
        handshakes
            .pending
            .borrow_mut()
            .remove(&(syn.source, syn.destination));
        if !self.is_accepted {
            handshakes.send(&syn.reset(), syn.source.ip());
        }
    }
}
