//! Joins single ports of the sandbox and the host, for `--publish` and `--host-port`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use boundary_report::DenialReason;
use boundary_sys::error::{Step, StepError};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::connections::{AllowedBy, Connection, accept};
use crate::gateway::Gateway;
use crate::meter::Meter;
use crate::port_map::{HostPort, Publish};
use crate::relay::{Transfer, reset_on_close};

const BACKLOG: i32 = 4096;

const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];
/// A server that binds to the host's name is here, on many hosts and in every sandbox.
const OWN_NAME: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 1, 1));

/// How the evidence names the host's loopback.
const HOST_LOOPBACK: &str = "localhost";

pub(crate) fn listen_on_host(publish: Publish) -> Result<TcpListener, StepError> {
    let address = publish.host_address();
    let step = || format!("publish port {} on {address}", publish.port);
    let socket = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    );
    match socket.and_then(|socket| listen(socket, address)) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(StepError::because(
            step(),
            "that port is taken; name another, or none to get a free one",
        )),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(StepError::because(
            step(),
            "only root may use that port; name one above 1023",
        )),
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => Err(StepError::because(
            step(),
            "the host has no such address; name one of its own, or 0.0.0.0 for all",
        )),
        result => result.step_with(step),
    }
}

/// Listens on the sandbox's loopback, in each IP version that it has.
pub(crate) fn listen_in_sandbox(
    gateway: &Gateway,
    port: u16,
) -> Result<Vec<TcpListener>, StepError> {
    let step = || format!("open port {port} in the sandbox");
    let mut listeners = Vec::new();
    for ip in LOOPBACK {
        let address = SocketAddr::new(ip, port);
        let socket = gateway
            .sandbox_sockets
            .tcp_socket(Domain::for_address(address));
        match socket.and_then(|socket| listen(socket, address)) {
            Ok(listener) => listeners.push(listener),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                let reason = "it is taken; name another, as in --host-port OTHER:HOSTPORT";
                return Err(StepError::because(step(), reason));
            }
            Err(_) if ip.is_ipv6() => {}
            Err(error) => return Err(error).step_with(step),
        }
    }
    Ok(listeners)
}

fn listen(socket: Socket, address: SocketAddr) -> io::Result<TcpListener> {
    // The closed connections of an earlier run would otherwise keep the port for a minute.
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// Carries the connections that arrive at `host_address` to the sandbox's `port`.
pub(crate) async fn serve_published(
    gateway: Rc<Gateway>,
    listener: TcpListener,
    host_address: SocketAddr,
    port: u16,
) {
    loop {
        let (outside, _) = accept(&listener).await;
        reset_on_close(&outside);
        if gateway.connections.is_full() {
            gateway.count_denial(HOST_LOOPBACK, Some(port), DenialReason::Limit);
            continue;
        }
        gateway
            .connections
            .spawn(AllowedBy::Published(host_address), |connection| {
                carry_inward(Rc::clone(&gateway), connection, outside, port)
            });
    }
}

async fn carry_inward(
    gateway: Rc<Gateway>,
    _connection: Connection,
    outside: TcpStream,
    port: u16,
) {
    let new_socket = |domain| gateway.sandbox_sockets.tcp_socket(domain);
    if let Some(inside) = connect_to_loopback(port, new_socket).await {
        let transfer = Transfer {
            inside,
            outside,
            sending: gateway.relay.begin_sending(),
            meter: None,
            filter: None,
        };
        gateway.relay.run(transfer).await;
    }
}

/// Carries the connections that arrive at a port of the sandbox to the host's loopback.
pub(crate) async fn serve_host_port(gateway: Rc<Gateway>, listener: TcpListener, ports: HostPort) {
    loop {
        let (inside, _) = accept(&listener).await;
        reset_on_close(&inside);
        if gateway.connections.is_full() {
            gateway.count_denial(HOST_LOOPBACK, Some(ports.host_port), DenialReason::Limit);
            continue;
        }
        // The client may already have written and exited, and the gateway must wait for that data.
        let sending = gateway.relay.begin_sending();
        let shared = Rc::clone(&gateway);
        gateway
            .connections
            .spawn(AllowedBy::HostPort(ports.port), |connection| async move {
                let _connection = connection;
                let new_socket = |domain| Socket::new(domain, Type::STREAM.nonblocking(), None);
                let Some(outside) = connect_to_loopback(ports.host_port, new_socket).await else {
                    return;
                };
                let meter = Meter::new(&shared.ledger, HOST_LOOPBACK.into(), ports.host_port);
                meter.record();
                let transfer = Transfer {
                    inside,
                    outside,
                    sending,
                    meter: Some(&meter),
                    filter: None,
                };
                shared.relay.run(transfer).await;
            });
    }
}

/// Connects to the first address of a loopback at which somebody listens on this port.
async fn connect_to_loopback(
    port: u16,
    new_socket: impl Fn(Domain) -> io::Result<Socket>,
) -> Option<TcpStream> {
    for ip in LOOPBACK.into_iter().chain([OWN_NAME]) {
        let address = SocketAddr::new(ip, port);
        if let Ok(socket) = new_socket(Domain::for_address(address))
            && let Ok(stream) = TcpSocket::from_std_stream(socket.into()).connect(address).await
            // With no listener, a socket that happens to get this very port connects to itself.
            && stream.local_addr().is_ok_and(|own| own != address)
        {
            return Some(stream);
        }
    }
    None
}
