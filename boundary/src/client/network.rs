//! Shows and changes the filtered network of a live boundary.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::str::FromStr;

use boundary_gateway::{Changes, HostPort, NetworkStatus, SyntaxError};

use super::state_path::StatePath;
use crate::state::folder::StateFolder;
use crate::state::network;

/// The filtered network of a live boundary. Each method is an option of `boundary net`.
///
/// A rule is written `HOST[:PORTS]`. A change returns once the connections that it no longer allows
/// are closed. Every method blocks, and fails if the gateway has not answered in 10 seconds.
#[derive(Clone, Debug)]
pub struct Network {
    pub(super) state: StatePath,
}

impl Network {
    /// Names the network of the live boundary that has this state folder.
    pub fn of_boundary(state: impl AsRef<Path>) -> Self {
        Self {
            state: StatePath::of_any(state.as_ref()),
        }
    }

    /// Returns the rules, the ports and the counts so far.
    pub fn status(&self) -> io::Result<NetworkStatus> {
        self.send(&Changes::default())
    }

    /// Allows these hosts, on ports 80 and 443 unless the rule names others.
    pub fn allow(&self, rule: &str) -> io::Result<NetworkStatus> {
        self.change(|changes| &mut changes.allow_host, parse(rule)?)
    }

    /// Takes back an allowance, on all ports unless the rule names some.
    pub fn revoke(&self, rule: &str) -> io::Result<NetworkStatus> {
        self.change(|changes| &mut changes.revoke, parse(rule)?)
    }

    /// Denies these hosts whatever is allowed, on all ports unless the rule names some.
    pub fn deny(&self, rule: &str) -> io::Result<NetworkStatus> {
        self.change(|changes| &mut changes.deny_host, parse(rule)?)
    }

    /// Takes back a denial.
    pub fn undeny(&self, rule: &str) -> io::Result<NetworkStatus> {
        self.change(|changes| &mut changes.undeny, parse(rule)?)
    }

    /// Makes the sandbox's `port` reachable on a free port of 127.0.0.1, and returns where that is.
    pub fn publish(&self, port: u16) -> io::Result<SocketAddr> {
        self.publish_at((Ipv4Addr::LOCALHOST, 0).into(), port)
    }

    /// Makes the sandbox's `port` reachable at this address of the host, whose port may be 0 for a
    /// free one. Returns the address with the port that it got.
    pub fn publish_at(&self, address: SocketAddr, port: u16) -> io::Result<SocketAddr> {
        let publish = parse(&format!("{address}:{port}"))?;
        let status = self.change(|changes| &mut changes.publish, publish)?;
        for published in status.published {
            if published.port == port
                && published.address == address.ip()
                && [0, published.host_port].contains(&address.port())
            {
                return Ok(published.host_address());
            }
        }
        Err(io::Error::other(format!(
            "port {port} is not among the published ports"
        )))
    }

    /// Closes each port of the host that leads to the sandbox's `port`.
    pub fn unpublish(&self, port: u16) -> io::Result<NetworkStatus> {
        let publish = parse(&port.to_string())?;
        self.change(|changes| &mut changes.unpublish, publish)
    }

    /// Makes `host_port` of the host's loopback appear as `port` on the sandbox's.
    pub fn add_host_port(&self, port: u16, host_port: u16) -> io::Result<NetworkStatus> {
        let ports = port_pair(port, host_port)?;
        self.change(|changes| &mut changes.host_port, ports)
    }

    /// Undoes the call of [`Network::add_host_port`] that had these arguments.
    pub fn revoke_host_port(&self, port: u16, host_port: u16) -> io::Result<NetworkStatus> {
        let ports = port_pair(port, host_port)?;
        self.change(|changes| &mut changes.revoke_host_port, ports)
    }

    /// Sends changes that are empty but for `item`, which goes into the list that `list` selects.
    fn change<T>(
        &self,
        list: fn(&mut Changes) -> &mut Vec<T>,
        item: T,
    ) -> io::Result<NetworkStatus> {
        let mut changes = Changes::default();
        list(&mut changes).push(item);
        self.send(&changes)
    }

    fn send(&self, changes: &Changes) -> io::Result<NetworkStatus> {
        let path = self.state.checked()?;
        let Some(folder) = StateFolder::open(path).map_err(io::Error::other)? else {
            return Err(io::Error::other(format!(
                "there has been no boundary at {path:?}"
            )));
        };
        network::change(&folder, changes).map_err(io::Error::other)
    }
}

fn port_pair(port: u16, host_port: u16) -> io::Result<HostPort> {
    parse(&format!("{port}:{host_port}"))
}

fn parse<T: FromStr<Err = SyntaxError>>(text: &str) -> io::Result<T> {
    text.parse().map_err(|advice| {
        let message = format!("cannot use {text:?}: {advice}");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
