//! Holds a connection to the rules for each host that it names in HTTP or TLS.
//!
//! Many sites share an address, so an address alone would open all of them.

use std::net::IpAddr;

use boundary_report::DenialReason;

use crate::connections::{AllowedBy, Connection};
use crate::gateway::Gateway;
use crate::inspect::Inspector;
use crate::inspection_memory::MemoryShare;
use crate::meter::Meter;
use crate::relay::Filter;
use crate::rules::{Destination, HostName};

const MAX_NAMED_HOSTS: usize = 16;

pub(crate) struct RequestCheck<'a> {
    pub(crate) gateway: &'a Gateway,
    pub(crate) connection: &'a Connection,
    pub(crate) meter: &'a Meter<'a>,
    pub(crate) destination: Destination,
    /// The address that the sandbox connected to, which may be a stand-in.
    pub(crate) given_address: IpAddr,
    pub(crate) inspector: Inspector,
    pub(crate) memory: MemoryShare<'a>,
    /// The hosts that the connection has named so far.
    pub(crate) named: Vec<Destination>,
}

impl RequestCheck<'_> {
    fn check_host(&mut self, host: &str) -> Result<(), DenialReason> {
        // A request for the address itself names no neighbour.
        if host.parse() == Ok(self.given_address) {
            return Ok(());
        }
        let book = self.gateway.address_book.borrow();
        let name = host.parse().ok().map(|name| book.full_name(name));
        let named = self.destination.with_name(name);
        match self.gateway.rules.borrow().check_connection(&named) {
            Ok(_) => {}
            Err(DenialReason::DeniedByRule) => return Err(DenialReason::DeniedByRule),
            Err(_) => return Err(DenialReason::ServerName),
        }
        if self.named.contains(&named) {
            return Ok(());
        }
        if self.named.len() == MAX_NAMED_HOSTS {
            return Err(DenialReason::Limit);
        }
        // The answer to an earlier request may still be under way, so its host still counts.
        self.named.push(named);
        self.connection
            .set_allowed_by(AllowedBy::AllOf(self.named.clone()));
        Ok(())
    }

    fn refuse(&self, host: &str, reason: DenialReason) {
        self.meter.discard();
        self.gateway
            .count_denial(host, Some(self.destination.port), reason);
    }
}

impl Filter for RequestCheck<'_> {
    fn pass(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let Ok(cleared) = self.inspector.feed(bytes) else {
            self.refuse(&self.destination.host(), DenialReason::MalformedRequest);
            return None;
        };
        if !self.memory.grow_to(self.inspector.buffer_bytes()) {
            self.refuse(&self.destination.host(), DenialReason::Limit);
            return None;
        }
        for host in &cleared.hosts {
            if let Err(reason) = self.check_host(host) {
                // A name is counted under one spelling, whichever the request has.
                let name = host.parse::<HostName>().ok();
                self.refuse(name.as_ref().map_or(host, HostName::as_str), reason);
                return None;
            }
        }
        if let Some(first) = self.named.first() {
            self.meter.record_as(&first.host());
        } else if !cleared.bytes.is_empty() && !self.inspector.is_http2() {
            // Only HTTP/2 has to send something before it names its host.
            self.meter.record();
        }
        Some(cleared.bytes)
    }

    fn is_finished(&self) -> bool {
        self.inspector.is_finished()
    }
}
