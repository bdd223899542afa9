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
    pub(crate) fn rebuild(&self) -> Vec<u8> {
        build(self.source.ip(), self.destination.ip(), self.header.clone())
    }

    /// Builds the answer of a port on which nobody listens.
    pub(crate) fn reset(&self) -> Vec<u8> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::ip;

    /// This goes from 127.0.0.1:40000 to 192.0.2.1:443, with an option and without checksums.
    const SYN: &[u8] = b"\x45\0\0\x2c\0\0\x40\0\x40\x06\0\0\x7f\0\0\x01\xc0\0\x02\x01\
                         \x9c\x40\x01\xbb\xff\xff\xff\xff\0\0\0\0\x60\x02\xff\xff\0\0\0\0\x02\x04\x05\xb4";

    fn syn_in(bytes: &[u8]) -> Syn {
        match Packet::parse(bytes) {
            Some(Packet::Syn(syn)) => syn,
            _ => panic!("this is not TCP: {bytes:?}"),
        }
    }

    #[test]
    fn a_rebuilt_syn_differs_only_in_its_checksum() {
        let mut expected = syn_in(SYN).header;
        let (from, to) = ([127, 0, 0, 1], [192, 0, 2, 1]);
        expected.checksum = expected.calc_checksum_ipv4_raw(from, to, &[]).unwrap();
        let rebuilt = syn_in(&syn_in(SYN).rebuild());
        assert_eq!(rebuilt.source.to_string(), "127.0.0.1:40000");
        assert_eq!(rebuilt.destination.to_string(), "192.0.2.1:443");
        assert_eq!(rebuilt.header, expected);
    }

    #[test]
    fn a_reset_goes_back_and_acknowledges_the_syn() {
        let ipv6 = build(ip("::1"), ip("2001:db8::1"), syn_in(SYN).header);
        for syn in [syn_in(SYN), syn_in(&ipv6)] {
            let reset = syn_in(&syn.reset());
            assert_eq!(
                (reset.source, reset.destination),
                (syn.destination, syn.source)
            );
            assert!(reset.header.rst && reset.header.ack && !reset.header.syn);
            assert_eq!(reset.header.acknowledgment_number, 0);
        }
    }

    #[test]
    fn other_protocols_are_named_even_if_their_end_is_cut_off() {
        let start = || PacketBuilder::ipv4([127, 0, 0, 1], [192, 0, 2, 1], 64);
        let (mut udp, mut ping) = (Vec::new(), Vec::new());
        start().udp(40000, 123).write(&mut udp, &[0; 1000]).unwrap();
        start()
            .icmpv4_echo_request(1, 1)
            .write(&mut ping, &[0; 1000])
            .unwrap();
        for (packet, expected_port) in [(udp, Some(123)), (ping, None)] {
            let Some(Packet::NotTcp { address, port }) = Packet::parse(&packet[..256]) else {
                panic!("the packet is not recognised");
            };
            assert_eq!((address, port), (ip("192.0.2.1"), expected_port));
        }
    }

    #[test]
    fn a_part_of_a_header_is_no_syn() {
        for length in 0..SYN.len() {
            assert!(!matches!(
                Packet::parse(&SYN[..length]),
                Some(Packet::Syn(_))
            ));
        }
    }
}
