//! Asks the host's routing table which addresses are the host's own.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;

use crate::netlink::{self, attribute, message};
use crate::rules::Address;

/// The size of `struct rtmsg`, and the place of the route's type in it.
const ROUTE_HEADER_SIZE: usize = 12;
const ROUTE_TYPE_OFFSET: usize = 7;

pub(crate) struct HostRoutes(OwnedFd);

impl HostRoutes {
    pub(crate) fn open() -> Result<Self, StepError> {
        netlink::socket(None)
            .map(Self)
            .step("read the host's routes")
    }

    /// The table is asked every time, because a host's addresses change while a sandbox lives.
    pub(crate) fn classify(&self, ip: IpAddr) -> Address {
        // A translator on the network would lead an IPv6 address back to our IPv4 one.
        let embedded = Address::new(ip, false).embedded_ipv4();
        let is_own = self.is_own(ip.to_canonical()) || embedded.is_some_and(|ip| self.is_own(ip));
        Address::new(ip, is_own)
    }

    fn is_own(&self, ip: IpAddr) -> bool {
        let (family, bytes) = netlink::encode_address(ip);
        let mut header = [0; ROUTE_HEADER_SIZE];
        header[..2].copy_from_slice(&[family, 8 * bytes.len() as u8]);
        let destination = attribute(libc::RTA_DST, &bytes);
        let query = message(libc::RTM_GETROUTE, 0, &header, &[destination]);
        match netlink::request(&self.0, &query) {
            Ok(route) => route
                .get(ROUTE_TYPE_OFFSET)
                .is_none_or(|&kind| kind == libc::RTN_LOCAL),
            // These mean that there is no route, or no IPv6.
            Err(
                Errno::NETUNREACH
                | Errno::HOSTUNREACH
                | Errno::ACCESS
                | Errno::INVAL
                | Errno::OPNOTSUPP,
            ) => false,
            // In doubt, the address takes the more explicit rule.
            Err(_) => true,
        }
    }
}
