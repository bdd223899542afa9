//! Tests the library's filtered network against the real program. Every connection stays on a
//! loopback, and no name is looked up.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use boundary::{Cause, Child, Command, Network};
use tempfile::{TempDir, tempdir};

const SANDBOX_PORT: u16 = 3000;
const FREE_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// This script sends a line to [`SANDBOX_PORT`], and prints the answer.
const CLIENT: &str = "exec 3<>/dev/tcp/127.0.0.1/3000 && echo you >&3 && cat <&3";
/// No passing test waits this long. The limit only keeps a failing test from hanging.
const LIVENESS_LIMIT: Duration = Duration::from_secs(60);

fn bash(script: &str, folder: &Path) -> Command {
    let mut command = Command::new("bash");
    command
        .args(["-c", script])
        .env("LC_ALL", "C")
        .current_dir(folder)
        .timeout(LIVENESS_LIMIT)
        .runtime(env!("CARGO_BIN_EXE_boundary"));
    command
}

/// Starts a server on the host's loopback that greets one client, and returns its port.
fn start_greeter() -> u16 {
    let listener = TcpListener::bind(FREE_PORT).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let line = read_line(&client);
        write!(client, "hello {line}").unwrap();
    });
    port
}

fn read_line(stream: impl std::io::Read) -> String {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line
}

/// A sandboxed run that takes commands.
struct LiveSandbox {
    child: Child,
    network: Network,
    folder: TempDir,
}

impl LiveSandbox {
    fn start(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let folder = tempdir().unwrap();
        let state = folder.path().join("state");
        let mut command = bash("echo ready; exec sleep 600", folder.path());
        command.sandbox().option("--state", &state);
        let mut child = configure(&mut command)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(read_line(child.stdout.as_mut().unwrap()), "ready\n");
        Self {
            child,
            network: Network::of_boundary(state),
            folder,
        }
    }

    /// Runs [`CLIENT`] inside, and returns its stdout and stderr together.
    fn run_client(&self) -> String {
        let output = bash(CLIENT, self.folder.path())
            .in_boundary(self.folder.path().join("state"))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }
}

#[test]
fn a_run_reaches_a_host_port_and_reports_the_traffic() {
    let folder = tempdir().unwrap();
    let host_port = start_greeter();
    let output = bash(CLIENT, folder.path())
        .sandbox()
        .host_port(SANDBOX_PORT, host_port)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"hello you\n");
    let network = output.report.network.unwrap();
    let [traffic] = &network.allowed[..] else {
        panic!("{network:?}");
    };
    assert_eq!((&*traffic.host, traffic.port), ("localhost", host_port));
    assert_eq!((traffic.bytes_sent, traffic.bytes_received), (4, 10));
    assert!(network.denied.is_empty() && !network.gateway_lost);
}

#[test]
fn a_taken_port_is_refused_before_the_command_starts() {
    let folder = tempdir().unwrap();
    let taken = TcpListener::bind(FREE_PORT).unwrap();
    let output = bash("echo ran", folder.path())
        .sandbox()
        .publish(taken.local_addr().unwrap(), SANDBOX_PORT)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"");
    assert_eq!(output.report.cause, Cause::StartFailed);
    assert!(output.report.error.unwrap().contains("that port is taken"));
}

#[test]
fn the_builders_rules_and_ports_can_be_changed_later() {
    let sandbox = LiveSandbox::start(|command| {
        command
            .allow_host("example.org")
            .deny_host("a.example.org")
            .publish(FREE_PORT, SANDBOX_PORT)
    });
    let network = &sandbox.network;
    let status = network.status().unwrap();
    assert_eq!(status.allow_host, ["example.org:80,443"]);
    assert_eq!(status.deny_host, ["a.example.org:*"]);
    assert_eq!(status.published[0].port, SANDBOX_PORT);

    network.allow("192.0.2.1:22").unwrap();
    network.revoke("example.org").unwrap();
    network.deny("b.example.org:80").unwrap();
    let status = network.undeny("a.example.org").unwrap();
    assert_eq!(status.allow_host, ["192.0.2.1:22"]);
    assert_eq!(status.deny_host, ["b.example.org:80"]);
}

#[test]
fn a_host_port_works_until_it_is_revoked() {
    let sandbox = LiveSandbox::start(Command::filtered_network);
    let network = &sandbox.network;
    let host_port = start_greeter();
    network.add_host_port(SANDBOX_PORT, host_port).unwrap();
    assert_eq!(sandbox.run_client(), "hello you\n");
    network.revoke_host_port(SANDBOX_PORT, host_port).unwrap();
    assert!(sandbox.run_client().contains("Connection refused"));
}

#[test]
fn a_published_port_works_until_it_is_unpublished() {
    // The host port stands in for a server in the sandbox, which bash cannot be.
    let sandbox = LiveSandbox::start(|command| command.host_port(SANDBOX_PORT, start_greeter()));
    sandbox.network.publish(SANDBOX_PORT + 1).unwrap();
    let address = sandbox.network.publish(SANDBOX_PORT).unwrap();
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(b"outsider\n").unwrap();
    assert_eq!(read_line(client), "hello outsider\n");

    let status = sandbox.network.unpublish(SANDBOX_PORT).unwrap();
    let ports: Vec<_> = status.published.iter().map(|entry| entry.port).collect();
    assert_eq!(ports, [SANDBOX_PORT + 1]);
    let refusal = TcpStream::connect(address).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn each_error_names_its_cause() {
    let mut sandbox = LiveSandbox::start(|command| command);
    let bad_rule = sandbox.network.allow("https://example.org/").unwrap_err();
    assert_eq!(bad_rule.kind(), ErrorKind::InvalidInput);
    assert!(bad_rule.to_string().ends_with("write example.org"));

    let error_of = |network: &Network| network.status().unwrap_err().to_string();
    assert!(error_of(&sandbox.network).contains("has no filtered network"));
    sandbox.child.stop().unwrap();
    sandbox.child.wait().unwrap();
    assert!(error_of(&sandbox.network).contains("no boundary is live"));
    let missing = Network::of_boundary(sandbox.folder.path().join("missing"));
    assert!(error_of(&missing).contains("there has been no boundary"));
}
