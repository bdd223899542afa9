//! Receives the copies of the packets that the firewall has dropped.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::sockopt;
use tokio::net::UnixDatagram;

use super::packet::Packet;
use crate::netlink::{self, attribute, message};

pub(super) const LOG_GROUP: u16 = 1;

/// This much of a packet holds its IP and TCP headers.
const COPIED_BYTES: u32 = 256;
/// This holds a burst of connection attempts, as far as the host's `rmem_max` allows. One that
/// does not fit is repeated by its sender after a second.
const QUEUE_BYTES: usize = 4 << 20;
/// The size of `struct nfgenmsg`, which comes before a message's attributes.
const NETFILTER_HEADER_SIZE: usize = 4;

/// Makes a netfilter socket the reader of [`LOG_GROUP`].
pub(super) fn subscribe(netfilter: &OwnedFd) -> rustix::io::Result<()> {
    sockopt::set_socket_recv_buffer_size(netfilter, QUEUE_BYTES)?;
    let kind = (libc::NFNL_SUBSYS_ULOG << 8 | libc::NFULNL_MSG_CONFIG) as u16;
    let [high, low] = LOG_GROUP.to_be_bytes();
    let copy_mode = [libc::NFULNL_COPY_PACKET as u8, 0];
    let mode = [&COPIED_BYTES.to_be_bytes()[..], &copy_mode].concat();
    let attributes = [
        attribute(
            libc::NFULA_CFG_CMD as u16,
            &[libc::NFULNL_CFG_CMD_BIND as u8],
        ),
        attribute(libc::NFULA_CFG_MODE as u16, &mode),
    ];
    netlink::request(
        netfilter,
        &message(kind, 0, &[0, 0, high, low], &attributes),
    )
    .map(drop)
}

/// tokio has no type for netlink, and this one can receive from any datagram socket.
pub(crate) struct PacketLog(UnixDatagram);

impl PacketLog {
    /// Wraps a socket that has subscribed.
    pub(crate) fn new(netfilter: OwnedFd) -> io::Result<Self> {
        UnixDatagram::from_std(netfilter.into()).map(Self)
    }

    pub(crate) async fn next(&self) -> Packet {
        let mut buffer = [0; 1024];
        loop {
            // An error reports an overflow of the queue, which is no reason to stop reading.
            if let Ok(length) = self.0.recv(&mut buffer).await
                && let Some(packet) = packet_in(&buffer[..length])
            {
                return packet;
            }
        }
    }
}

fn packet_in(message: &[u8]) -> Option<Packet> {
    let attributes = netlink::body_of(message)?.get(NETFILTER_HEADER_SIZE..)?;
    let payload = netlink::find_attribute(attributes, libc::NFULA_PAYLOAD as u16)?;
    Packet::parse(payload)
}
