//! The firewall's rules inside the sandbox's network.

use std::net::{Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io;

use super::nftables::Expression::{
    Accept, Differs, Drop, Equals, HandTo, IpHeader, Log, Meta, Reset, TcpFlags,
};
use super::nftables::{Chain, Expression, create_table};
use super::packet_log::LOG_GROUP;
use crate::netlink;

/// The gateway's own packets have this mark. Setting one takes a capability.
pub(super) const GATEWAY_MARK: u32 = 1;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
const TCP: u8 = libc::IPPROTO_TCP as u8;

/// Installs the rules, which hand connections to `listeners`, one for each IP version.
pub(super) fn install(netfilter: &OwnedFd, listeners: &[SocketAddr]) -> io::Result<()> {
    let chains = [connection_attempts(listeners), other_protocols()];
    netlink::request(netfilter, &create_table(&chains)).map(drop)
}

fn connection_attempts(listeners: &[SocketAddr]) -> Chain {
    let mut rules = vec![
        vec![Meta(libc::NFT_META_L4PROTO), Differs(vec![TCP]), Accept],
        vec![TcpFlags(SYN | ACK), Differs(vec![SYN]), Accept],
    ];
    rules.extend(accept_own_addresses());
    for &listener in listeners {
        let mark = Equals(GATEWAY_MARK.to_ne_bytes().to_vec());
        rules.push(vec![
            Meta(libc::NFT_META_MARK),
            mark,
            HandTo(listener),
            Accept,
        ]);
        // Here `HandTo` only tests that the gateway lives, and so will answer.
        rules.push(vec![HandTo(listener), Log(LOG_GROUP), Drop]);
    }
    rules.push(vec![Reset]);
    Chain {
        name: "connections",
        hook: libc::NF_INET_PRE_ROUTING,
        rules,
    }
}

/// A packet that is dropped on its way out fails its `send` at once, with EPERM.
fn other_protocols() -> Chain {
    let mut rules = vec![vec![
        Meta(libc::NFT_META_L4PROTO),
        Equals(vec![TCP]),
        Accept,
    ]];
    rules.extend(accept_own_addresses());
    rules.push(vec![Log(LOG_GROUP), Drop]);
    Chain {
        name: "other_protocols",
        hook: libc::NF_INET_LOCAL_OUT,
        rules,
    }
}

/// Leaves alone what goes to the addresses of the sandbox's loopback.
fn accept_own_addresses() -> [Vec<Expression>; 3] {
    const IPV4_DESTINATION: i32 = 16;
    const IPV6_DESTINATION: i32 = 24;
    let accept_prefix = |version: i32, offset, prefix: &[u8]| {
        let length = prefix.len();
        vec![
            Meta(libc::NFT_META_NFPROTO),
            Equals(vec![version as u8]),
            IpHeader { offset, length },
            Equals(prefix.to_vec()),
            Accept,
        ]
    };
    let (loopback, link_local) = (
        Ipv6Addr::LOCALHOST,
        Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1),
    );
    [
        accept_prefix(libc::NFPROTO_IPV4, IPV4_DESTINATION, &[127]),
        accept_prefix(libc::NFPROTO_IPV6, IPV6_DESTINATION, &loopback.octets()),
        accept_prefix(libc::NFPROTO_IPV6, IPV6_DESTINATION, &link_local.octets()),
    ]
}
