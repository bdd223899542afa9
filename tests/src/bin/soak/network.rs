//! Serves a round's filtered network, and checks what went through it.
//!
//! The servers are in network namespaces of the worker's own, with no route out. They accept only
//! once the command has ended; until then the kernel queues what arrives.

use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use boundary_tests::network::{NetworkNamespace, SITE, Server, enter_new_host};
use serde_json::Value;

/// The workload sends this on each connection.
const MESSAGE: &[u8] = b"soak";
const PUBLISHED: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8080);

pub struct Servers {
    allowed: Server,
    /// No rule allows this one.
    denied: Server,
    on_host: Server,
    _world: NetworkNamespace,
}

/// What one server has received.
#[derive(Debug)]
struct Delivery {
    address: SocketAddr,
    connections: u64,
    bytes: u64,
}

/// What the servers have received in one round.
#[derive(Debug)]
pub struct Traffic([Delivery; 2]);

impl Servers {
    /// Moves the worker to a network of its own.
    pub fn start() -> Self {
        let world = enter_new_host();
        Self {
            allowed: world.within(|| Server::listen(SITE, 7000)),
            denied: world.within(|| Server::listen(SITE, 7001)),
            on_host: Server::listen(Ipv4Addr::LOCALHOST.into(), 7002),
            _world: world,
        }
    }

    pub fn boundary_options(&self) -> String {
        let (allowed, host_port) = (self.allowed.address(), self.on_host.address().port());
        let published = PUBLISHED.1;
        format!("--allow-host {allowed} --host-port {host_port} --publish {published}:80")
    }

    pub fn workload_options(&self) -> String {
        let servers = [&self.allowed, &self.denied, &self.on_host];
        let options = servers.map(|server| format!("--send {}", server.address()));
        options.join(" ")
    }

    /// Reads each connection to its end, which it must have now that the command is gone.
    pub fn collect(&self) -> Traffic {
        assert!(!self.denied.was_reached(), "a denied port was reached");
        Traffic([&self.allowed, &self.on_host].map(receive))
    }
}

fn receive(server: &Server) -> Delivery {
    let mut delivery = Delivery {
        address: server.address(),
        connections: 0,
        bytes: 0,
    };
    while server.was_reached() {
        let mut received = Vec::new();
        if let Err(error) = server.accept().read_to_end(&mut received) {
            let kind = error.kind();
            assert_eq!(kind, ErrorKind::ConnectionReset, "a connection is left");
        }
        assert!(MESSAGE.starts_with(&received), "{received:?} has arrived");
        delivery.connections += 1;
        delivery.bytes += received.len() as u64;
    }
    delivery
}

pub fn check_published_port_is_free() {
    let connected = TcpStream::connect(PUBLISHED).map_err(|error| error.kind());
    let refusal = connected.err();
    assert_eq!(
        refusal,
        Some(ErrorKind::ConnectionRefused),
        "a port is left"
    );
}

impl Traffic {
    /// Adds what has arrived since this was collected.
    pub fn add(&mut self, later: Self) {
        for (delivery, more) in self.0.iter_mut().zip(later.0) {
            delivery.connections += more.connections;
            delivery.bytes += more.bytes;
        }
    }

    /// Checks that what the workload has sent has arrived.
    pub fn check_nothing_is_lost(&self, workload_log: &[String]) {
        for delivery in &self.0 {
            if workload_log.contains(&format!("sent {}", delivery.address)) {
                let expected = MESSAGE.len() as u64;
                assert_eq!(delivery.bytes, expected, "sent bytes are lost: {self:?}");
            }
        }
    }

    /// Checks the counts in a report's `network`, which are lower bounds if the gateway was lost.
    pub fn check_counts(&self, network: &Value) {
        let entries = network["allowed"].as_array().expect("a list");
        for delivery in &self.0 {
            let port = delivery.address.port();
            let entry = entries.iter().find(|entry| entry["port"] == port);
            let count = |field: &str| entry.and_then(|it| it[field].as_u64()).unwrap_or(0);
            let mut is_true = count("connections") <= delivery.connections
                && count("bytes_sent") <= delivery.bytes;
            if network["gateway_lost"] == false {
                is_true &= count("bytes_sent") == delivery.bytes;
                // A connection that the command never came to use may go uncounted.
                is_true &= count("connections") > 0 || delivery.bytes == 0;
            }
            assert!(is_true, "the network's counts are false: {self:?}");
        }
    }
}
