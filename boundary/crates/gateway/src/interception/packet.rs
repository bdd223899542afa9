//! Reads the packets that the firewall has dropped, and builds the answers to them.

use std::net::{IpAddr, SocketAddr};

use etherparse::{LaxNetSlice, LaxSlicedPacket, PacketBuilder, TcpHeader, TransportSlice};

const TIME_TO_LIVE: u8 = 64;

/// A packet that tried to leave the sandbox.
pub(crate) enum Packet {
    Syn(Syn),
    NotTcp { address: IpAddr, port: Option<u16> },
}

/// The first packet of a TCP connection.
pub(crate) struct Syn {
    pub(crate) source: SocketAddr,
    pub(crate) destination: SocketAddr,
    header: TcpHeader,
}

impl Packet {
    /// Reads the headers of an IP packet, whose end may be cut off.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let packet = LaxSlicedPacket::from_ip(bytes).ok()?;
        let (source, address): (IpAddr, IpAddr) = match packet.net? {
            LaxNetSlice::Ipv4(ip) => (
                ip.header().source().into(),
                ip.header().destination().into(),
            ),
            LaxNetSlice::Ipv6(ip) => (
                ip.header().source().into(),
                ip.header().destination().into(),
            ),
            LaxNetSlice::Arp(_) => return None,
        };
        let port = match packet.transport {
            Some(TransportSlice::Tcp(tcp)) => {
                return Some(Self::Syn(Syn {
                    source: SocketAddr::new(source, tcp.source_port()),
                    destination: SocketAddr::new(address, tcp.destination_port()),
                    header: tcp.to_header(),
                }));
            }
            Some(TransportSlice::Udp(udp)) => Some(udp.destination_port()),
            _ => None,
        };
        Some(Self::NotTcp { address, port })
    }
}

impl Syn {
    /// Builds the packet again. The copy that we got lacks its checksum, as all do on a loopback.
    pub(super) fn rebuild(&self) -> Vec<u8> {
        build(self.source.ip(), self.destination.ip(), self.header.clone())
    }

    /// Builds the answer of a port on which nobody listens.
    pub(super) fn reset(&self) -> Vec<u8> {
        let mut header = TcpHeader::new(self.destination.port(), self.source.port(), 0, 0);
        (header.rst, header.ack) = (true, true);
        header.acknowledgment_number = self.header.sequence_number.wrapping_add(1);
        build(self.destination.ip(), self.source.ip(), header)
    }
}

fn build(from: IpAddr, to: IpAddr, header: TcpHeader) -> Vec<u8> {
    let mut packet = Vec::new();
    let ip = match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            PacketBuilder::ipv4(from.octets(), to.octets(), TIME_TO_LIVE)
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            PacketBuilder::ipv6(from.octets(), to.octets(), TIME_TO_LIVE)
        }
        _ => return packet,
    };
    // Only a payload that is too long could make this fail, and there is none.
    let _ = ip.tcp_header(header).write(&mut packet, &[]);
    packet
}
