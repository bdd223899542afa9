//! Builds a network of test hosts that has no route out.
//!
//! ```text
//! the sandbox  <- gateway ->  the host (HOST)  <- veth ->  the world (NAME_SERVER, SITE, ...)
//! ```
//!
//! The test's own thread becomes the host, so the programs that it starts run there. It plays the
//! world's servers itself, through sockets that it makes in the world's namespace.

mod host_files;
mod link;
mod name_server;
mod namespace;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

pub use self::name_server::NameServer;
pub use self::namespace::NetworkNamespace;
use crate::{LIVENESS_LIMIT, TestContext};

// These addresses are set aside for documentation, so no real host has them.

/// The host's own address.
pub const HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const HOST_V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1));
/// The address of the name server that the host uses.
pub const NAME_SERVER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 53));
/// The IPv4 address of `example.org`.
pub const SITE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 10));
/// The only address of `six.example.org`.
pub const SITE_V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10));
/// The address of `example.net`.
pub const OTHER_SITE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 20));

/// The host and the world, as a test sees them.
pub struct TestNetwork {
    pub world: NetworkNamespace,
    pub name_server: NameServer,
}

impl TestNetwork {
    /// Moves the test to a new host, whose `/etc/hosts` and `/etc/resolv.conf` it may rewrite.
    pub fn enter(ctx: &TestContext) -> Self {
        let world = enter_new_host();
        host_files::replace(&ctx.folder().with_file_name("etc")).expect("replace /etc");
        let name_server = world.within(|| NameServer::start(NAME_SERVER));
        name_server.set_addresses("example.org", &[SITE]);
        name_server.set_addresses("six.example.org", &[SITE_V6]);
        name_server.set_addresses("example.net", &[OTHER_SITE]);
        Self { world, name_server }
    }

    /// Listens at an address of the world.
    pub fn listen(&self, address: IpAddr, port: u16) -> Server {
        self.world.within(|| Server::listen(address, port))
    }
}

/// Moves the calling thread to a new host, and returns the world that it is linked to.
pub fn enter_new_host() -> NetworkNamespace {
    let world = NetworkNamespace::create_and_enter();
    NetworkNamespace::create_and_enter();
    let world_addresses = [NAME_SERVER, SITE, SITE_V6, OTHER_SITE];
    link::join(&[HOST, HOST_V6], &world, &world_addresses).expect("link the host and the world");
    world
}

/// A listening socket. No wait on it or on its connections outlasts [`LIVENESS_LIMIT`].
pub struct Server(pub TcpListener);

impl Server {
    /// Listens in the network that the calling thread is in.
    pub fn listen(address: IpAddr, port: u16) -> Self {
        let listener = TcpListener::bind((address, port)).expect("listen");
        rustix::net::listen(&listener, 8192).expect("lengthen the queue");
        // The connections inherit these.
        for direction in [Timeout::Recv, Timeout::Send] {
            set_socket_timeout(&listener, direction, Some(LIVENESS_LIMIT)).expect("set a timeout");
        }
        Self(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("find the server's address")
    }

    #[track_caller]
    pub fn accept(&self) -> TcpStream {
        self.0.accept().expect("accept a connection").0
    }

    /// Returns whether a connection waits to be accepted.
    pub fn was_reached(&self) -> bool {
        let mut sources = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut sources, Some(&Default::default())).expect("poll the server") > 0
    }
}
