//! Takes hold of the sandbox's network, so that every attempt to leave it comes to the gateway.
//!
//! Every address is routed to the sandbox's loopback. There the firewall drops the SYN that opens a
//! connection, and copies it to the gateway. To accept the connection the gateway sends that SYN
//! again with a mark, which the firewall hands to a listener of ours whatever its destination.
//!
//! None of this is what isolates the sandbox. Its namespace has no device that leads anywhere.

mod firewall;
mod handshakes;
mod nftables;
mod packet;
mod packet_log;
mod routes;
mod sandbox_sockets;
mod set_up;

pub(crate) use self::handshakes::{Handshake, Handshakes};
pub(crate) use self::packet::Packet;
pub(crate) use self::packet_log::PacketLog;
pub(crate) use self::sandbox_sockets::SandboxSockets;
pub(crate) use self::set_up::{DNS_PORT, InterceptingSockets};
