//! Starts a live sandbox with a filtered network, and lets the test make sockets inside it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, UdpSocket};

use boundary_tests::network::{NetworkNamespace, Server, TestNetwork};
use boundary_tests::*;
use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use serde_json::Value;

/// The process name of the gateway.
pub(crate) const GATEWAY: &str = "boundary-net";

/// Runs the test on a new host, as root and as an ordinary user.
pub(crate) fn with_network(test: impl FnOnce(&TestContext, &TestNetwork)) {
    only_where(one_containment, |ctx| test(ctx, &TestNetwork::enter(ctx)));
}

pub(crate) struct Sandbox<'ctx> {
    ctx: &'ctx TestContext,
    pub(crate) run: Run<'ctx>,
    pub(crate) network: NetworkNamespace,
}

impl<'ctx> Sandbox<'ctx> {
    pub(crate) fn start(ctx: &'ctx TestContext, options: &str) -> Self {
        Self::launch(ctx, Self::command(ctx, options))
    }

    pub(crate) fn command(ctx: &'ctx TestContext, options: &str) -> Launch<'ctx> {
        ctx.boundary(&format!(
            "hold --state state --sandbox --net filtered {options}"
        ))
    }

    pub(crate) fn launch(ctx: &'ctx TestContext, command: Launch<'ctx>) -> Self {
        let run = command.start();
        ctx.await_live();
        let network = NetworkNamespace::of_process(processes::await_named(processes::BOUNDARY));
        Self { ctx, run, network }
    }

    /// Returns a socket that is connected to the sandbox's name server.
    pub(crate) fn name_socket(&self) -> UdpSocket {
        let socket = self.udp_socket();
        socket.connect((Ipv4Addr::LOCALHOST, 53)).unwrap();
        socket
    }

    pub(crate) fn udp_socket(&self) -> UdpSocket {
        let socket = self.network.within(|| UdpSocket::bind("[::]:0")).unwrap();
        socket.set_read_timeout(Some(LIVENESS_LIMIT)).unwrap();
        socket
    }

    /// Returns the name's addresses of both IP versions.
    pub(crate) fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, ResponseCode> {
        let socket = self.name_socket();
        let mut addresses = Vec::new();
        for kind in [RecordType::A, RecordType::AAAA] {
            let response = ask(&socket, &question(name, kind));
            if response.metadata.response_code != ResponseCode::NoError {
                return Err(response.metadata.response_code);
            }
            addresses.extend(response.answers.iter().filter_map(|it| it.data.ip_addr()));
        }
        Ok(addresses)
    }

    pub(crate) fn connect_to(&self, address: impl Into<SocketAddr>) -> io::Result<TcpStream> {
        let address = address.into();
        self.network.within(|| connect(address))
    }

    /// Looks up the name, which must succeed, and connects to its first address.
    #[track_caller]
    pub(crate) fn connect(&self, name: &str, port: u16) -> io::Result<TcpStream> {
        self.connect_to((self.resolve(name).unwrap()[0], port))
    }

    /// Connects to the server by this name, and returns the ends in the sandbox and outside it.
    #[track_caller]
    pub(crate) fn open(&self, name: &str, server: &Server) -> (TcpStream, TcpStream) {
        let inside = self.connect(name, server.address().port()).unwrap();
        (inside, server.accept())
    }

    pub(crate) fn listen(&self, address: impl Into<IpAddr>, port: u16) -> Server {
        self.network.within(|| Server::listen(address.into(), port))
    }

    /// Runs `boundary net --json` with these changes, and returns what it prints.
    #[track_caller]
    pub(crate) fn net(&self, changes: &str) -> Value {
        let client = self.ctx.client("net", &format!("--json {changes}"));
        serde_json::from_str(&client.output()).unwrap()
    }

    /// Stops the sandbox, checks that nothing is left, and returns the report's `network`.
    #[track_caller]
    pub(crate) fn stop(self) -> Value {
        self.run.stop();
        network_report(self.ctx, "state/report.json")
    }
}

#[track_caller]
pub(crate) fn network_report(ctx: &TestContext, file: &str) -> Value {
    serde_json::from_str::<Value>(&ctx.read(file)).unwrap()["network"].take()
}

/// Lists the refusals in a report or a status, each as `HOST[:PORT] REASON`.
pub(crate) fn denials(network: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in network["denied"].as_array().unwrap() {
        let (host, reason) = (entry["host"].as_str(), entry["reason"].as_str());
        let port = entry["port"].as_u64().map(|port| format!(":{port}"));
        let (host, port, reason) = (host.unwrap(), port.unwrap_or_default(), reason.unwrap());
        lines.push(format!("{host}{port} {reason}"));
    }
    lines
}

/// Connects from the network that the calling thread is in.
pub(crate) fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, LIVENESS_LIMIT)?;
    stream.set_read_timeout(Some(LIVENESS_LIMIT))?;
    stream.set_write_timeout(Some(LIVENESS_LIMIT))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(crate) fn question(name: &str, kind: RecordType) -> Message {
    let mut request = Message::new(7, MessageType::Query, OpCode::Query);
    request.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    request
}

#[track_caller]
pub(crate) fn ask(socket: &UdpSocket, request: &Message) -> Message {
    socket.send(&request.to_vec().unwrap()).unwrap();
    receive_response(socket)
}

#[track_caller]
pub(crate) fn receive_response(socket: &UdpSocket) -> Message {
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer).unwrap();
    Message::from_vec(&buffer[..length]).unwrap()
}
