//! Joins two network namespaces with a pair of virtual Ethernet devices.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use rustix::net::SocketType;

use super::NetworkNamespace;

const LOOPBACK_INDEX: u32 = 1;
/// If both ends had the same index, the kernel would take up to a second to notice that they are up.
const NEAR_INDEX: u32 = 100;
const FAR_INDEX: u32 = 101;

/// Joins the calling thread's namespace to `far`, and gives each end its addresses.
pub(super) fn join(
    near_addresses: &[IpAddr],
    far: &NetworkNamespace,
    far_addresses: &[IpAddr],
) -> io::Result<()> {
    let mut far_end = device(FAR_INDEX);
    far_end.attributes = vec![LinkAttribute::NetNsFd(far.as_fd().as_raw_fd())];
    let mut near_end = device(NEAR_INDEX);
    near_end.attributes = vec![LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(far_end))),
    ])];
    request(RouteNetlinkMessage::NewLink(near_end))?;
    configure(NEAR_INDEX, near_addresses)?;
    far.within(|| configure(FAR_INDEX, far_addresses))
}

fn device(index: u32) -> LinkMessage {
    let mut device = LinkMessage::default();
    device.header.index = index;
    device
}

/// Brings up the loopback and the device, and adds the addresses to the device.
fn configure(index: u32, addresses: &[IpAddr]) -> io::Result<()> {
    for index in [LOOPBACK_INDEX, index] {
        let mut change = device(index);
        change.header.flags = LinkFlags::Up;
        change.header.change_mask = LinkFlags::Up;
        request(RouteNetlinkMessage::SetLink(change))?;
    }
    for &address in addresses {
        let mut message = AddressMessage::default();
        (message.header.family, message.header.prefix_len) = match address {
            IpAddr::V4(_) => (AddressFamily::Inet, 24),
            IpAddr::V6(_) => (AddressFamily::Inet6, 64),
        };
        // An IPv6 address would otherwise be unusable until the kernel has looked for a duplicate.
        message.header.flags = AddressHeaderFlags::Nodad;
        message.header.index = index;
        message.attributes = vec![AddressAttribute::Local(address)];
        request(RouteNetlinkMessage::NewAddress(message))?;
    }
    Ok(())
}

fn request(message: RouteNetlinkMessage) -> io::Result<()> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK;
    message.finalize();
    let mut buffer = vec![0; message.buffer_len()];
    message.serialize(&mut buffer);

    let socket = rustix::net::socket(rustix::net::AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::io::write(&socket, &buffer)?;
    let mut answer = [0; 4096];
    let length = rustix::io::read(&socket, &mut answer)?;
    let answer = NetlinkMessage::<RouteNetlinkMessage>::deserialize(&answer[..length]);
    match answer.map_err(io::Error::other)?.payload {
        NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
        _ => Ok(()),
    }
}
