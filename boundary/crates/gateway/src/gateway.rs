//! The state that the gateway's tasks share. They all run on one thread.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use boundary_report::DenialReason;

use crate::address_book::AddressBook;
use crate::connections::Connections;
use crate::host_routes::HostRoutes;
use crate::interception::SandboxSockets;
use crate::ledger::Ledger;
use crate::proxy::Proxies;
use crate::relay::Relay;
use crate::rules::{Destination, Rules};

pub(crate) struct Gateway {
    pub(crate) rules: RefCell<Rules>,
    pub(crate) address_book: RefCell<AddressBook>,
    pub(crate) ledger: RefCell<Ledger>,
    pub(crate) connections: Rc<Connections>,
    pub(crate) relay: Relay,
    pub(crate) proxies: Proxies,
    pub(crate) host_routes: HostRoutes,
    pub(crate) sandbox_sockets: SandboxSockets,
}

impl Gateway {
    /// Returns what the sandbox means by this address.
    pub(crate) fn destination_of(&self, address: SocketAddr) -> Destination {
        let (names, real_address) = match self.address_book.borrow().get(address.ip()) {
            Some(entry) => (entry.names.clone(), entry.real_address),
            None => (Vec::new(), Some(address.ip())),
        };
        Destination {
            names,
            address: real_address.map(|ip| self.host_routes.classify(ip)),
            port: address.port(),
        }
    }

    pub(crate) fn count_denial(&self, host: &str, port: Option<u16>, reason: DenialReason) {
        self.ledger.borrow_mut().count_denial(host, port, reason);
    }
}
