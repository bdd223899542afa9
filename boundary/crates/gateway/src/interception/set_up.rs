//! Opens the gateway's sockets in the sandbox's network, and directs that network to them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;
use rustix::net::netlink::NETFILTER;
use socket2::{Domain, Protocol, Socket, Type};

use super::firewall::{self, GATEWAY_MARK};
use super::{Handshakes, packet_log, routes};
use crate::netlink;

/// The name server is at 127.0.0.1, where resolvers also look if they have no configuration. Its
/// TCP listeners take the intercepted connections too, so the gateway occupies only this one port.
pub(crate) const DNS_PORT: u16 = 53;

const BACKLOG: i32 = 4096;

/// The gateway's sockets in the sandbox's network. None of them blocks.
pub(crate) struct InterceptingSockets {
    pub(crate) packet_log: OwnedFd,
    pub(crate) handshakes: Handshakes,
    /// There is one for each IP version that the kernel has.
    pub(crate) listeners: Vec<TcpListener>,
    pub(crate) name_server: UdpSocket,
}

impl InterceptingSockets {
    /// This must run in the sandbox's network namespace, with the capabilities to configure it.
    pub(super) fn set_up() -> Result<Self, StepError> {
        const STEP: &str = "open the gateway's sockets";
        let ipv4 = IpAddr::from(Ipv4Addr::LOCALHOST);
        let mut listeners = vec![transparent_listener(ipv4).step(STEP)?];
        let mut raw_ipv6 = None;
        // A kernel may have no IPv6, or have it turned off.
        if let Ok(listener) = transparent_listener(Ipv6Addr::LOCALHOST.into()) {
            listeners.push(listener);
            raw_ipv6 = Some(raw_socket(Domain::IPV6).step(STEP)?);
        }
        let handshakes = Handshakes::new(raw_socket(Domain::IPV4).step(STEP)?, raw_ipv6);
        let name_server = UdpSocket::bind((ipv4, DNS_PORT)).step(STEP)?;
        name_server.set_nonblocking(true).step(STEP)?;

        let mut addresses = Vec::new();
        for listener in &listeners {
            addresses.push(listener.local_addr().step(STEP)?);
        }
        let packet_log = install_firewall(&addresses).map_err(firewall_error)?;
        add_routes(&addresses).step("route the sandbox's network to the gateway")?;
        Ok(Self {
            packet_log,
            handshakes,
            listeners,
            name_server,
        })
    }
}

/// Makes a listener that can accept connections to addresses other than its own.
fn transparent_listener(address: IpAddr) -> io::Result<TcpListener> {
    let address = SocketAddr::new(address, DNS_PORT);
    let socket = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    )?;
    socket.bind(&address.into())?;
    // The option of IPv4 sets the same flag in an IPv6 socket. It comes after `bind`, which would
    // otherwise succeed even where IPv6 is turned off.
    socket.set_ip_transparent_v4(true)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn raw_socket(domain: Domain) -> io::Result<Socket> {
    let send_only = Protocol::from(libc::IPPROTO_RAW);
    let socket = Socket::new(domain, Type::RAW.nonblocking(), Some(send_only))?;
    socket.set_mark(GATEWAY_MARK)?;
    Ok(socket)
}

/// Returns the socket on which the firewall's log arrives.
fn install_firewall(listeners: &[SocketAddr]) -> rustix::io::Result<OwnedFd> {
    let netfilter = netlink::socket(Some(NETFILTER))?;
    packet_log::subscribe(&netfilter)?;
    firewall::install(&netfilter, listeners)?;
    Ok(netfilter)
}

fn firewall_error(errno: Errno) -> StepError {
    const STEP: &str = "filter the network";
    match errno {
        Errno::NOENT | Errno::INVAL | Errno::OPNOTSUPP | Errno::PROTONOSUPPORT => {
            StepError::because(
                STEP,
                "this kernel lacks a part of nftables, or may not load it; as root on the host, \
                 run `modprobe -a nf_tables nft_tproxy nft_log nfnetlink_log nft_reject_inet`",
            )
        }
        _ => StepError::new(STEP, errno),
    }
}

fn add_routes(listeners: &[SocketAddr]) -> rustix::io::Result<()> {
    let socket = netlink::socket(None)?;
    for listener in listeners {
        routes::add_default_route(&socket, listener.ip())?;
    }
    Ok(())
}
