//! Routes every address in the sandbox to its loopback, where the firewall sees the packets.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::io;

use crate::netlink::{self, attribute, message};

const LOOPBACK_INDEX: u32 = 1;

/// Adds the default route of one IP version. Connections come from the address `source`.
pub(super) fn add_default_route(routes: &OwnedFd, source: IpAddr) -> io::Result<()> {
    // A local route would let IPv4 programs bind to any address, and IPv6 refuses any other kind.
    let (scope, kind) = match source {
        IpAddr::V4(_) => (libc::RT_SCOPE_LINK, libc::RTN_UNICAST),
        IpAddr::V6(_) => (libc::RT_SCOPE_HOST, libc::RTN_LOCAL),
    };
    let (family, source) = netlink::encode_address(source);
    let (table, origin) = (libc::RT_TABLE_MAIN, libc::RTPROT_BOOT);
    // This is a `struct rtmsg`, in which the prefixes have no bits.
    let header = [family, 0, 0, 0, table, origin, scope, kind, 0, 0, 0, 0];
    let attributes = [
        attribute(libc::RTA_OIF, &LOOPBACK_INDEX.to_ne_bytes()),
        attribute(libc::RTA_PREFSRC, &source),
    ];
    let new_route = message(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &header, &attributes);
    netlink::request(routes, &new_route).map(drop)
}
