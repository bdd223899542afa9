//! Judges the connections that no gateway sees: those to the loopback, and all if there is none.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use boundary_report::DenialKind;
use procfs::net::TcpState;
use procfs::process::Process;

use super::grant::Grant;
use super::record::Refusal;
use crate::config::Network;

const NAME_SERVICE_PORT: u16 = 53;

pub(super) struct PortJudge {
    network: Network,
    /// Whether the host listens on each port that was tried. The kernel's table is slow to read.
    host_listens: BTreeMap<u16, bool>,
}

impl PortJudge {
    pub(super) fn new(network: Network) -> Self {
        let host_listens = BTreeMap::new();
        Self {
            network,
            host_listens,
        }
    }

    pub(super) fn judge(&mut self, address: SocketAddr, thread: u32) -> Option<Refusal> {
        let port = address.port();
        // The C library connects to port 0 only to learn which of its addresses it would use.
        if self.network == Network::Host || [0, NAME_SERVICE_PORT].contains(&port) {
            return None;
        }
        if !address.ip().is_loopback() && !address.ip().is_unspecified() {
            let refusal = Refusal::new(DenialKind::Host, address.to_string());
            return (self.network == Network::Loopback).then_some(refusal);
        }
        let known = self.host_listens.entry(port);
        let host_listens = *known.or_insert_with(|| listens(Process::myself().ok(), port));
        // If the sandbox has a server of its own there, the command has reached what it meant.
        if !host_listens || listens(Process::new(thread as i32).ok(), port) {
            return None;
        }
        let mut refusal = Refusal::new(DenialKind::Host, format!("localhost:{port}"));
        refusal.grant = Some(Grant::HostPort(port));
        Some(refusal)
    }
}

/// Returns whether anything listens on this port in the network of a process.
fn listens(process: Option<Process>, port: u16) -> bool {
    let Some(process) = process else {
        return false;
    };
    let mut sockets = [process.tcp(), process.tcp6()]
        .into_iter()
        .flatten()
        .flatten();
    sockets.any(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)
}
