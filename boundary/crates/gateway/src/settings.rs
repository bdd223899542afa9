//! The data that a gateway is told and tells. It travels as JSON, so its names cannot change.

use std::net::{IpAddr, SocketAddr};

use boundary_report::NetworkReport;
use serde::{Deserialize, Serialize};

use crate::port_map::{HostPort, Publish};
use crate::rules::Rule;

/// Changes to a network, which are made all together or not at all. Rules are removed before
/// any are added, but new ports are opened first, since that can fail.
///
/// A gateway refuses a change that it does not know, and empty lists are not sent, so a later
/// release can add one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_host: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_host: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<Publish>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_port: Vec<HostPort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoke: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undeny: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpublish: Vec<Publish>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoke_host_port: Vec<HostPort>,
}

/// The rules, ports and counts of a live network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkStatus {
    /// The version of this format.
    pub version: u32,
    /// The allowances, each with its ports.
    pub allow_host: Vec<String>,
    /// The denials, each with its ports.
    pub deny_host: Vec<String>,
    /// The sandbox's ports that are reachable on the host.
    pub published: Vec<PublishedPort>,
    /// The host's ports that are reachable in the sandbox.
    pub host_ports: Vec<ForwardedHostPort>,
    /// How many connections are open now.
    pub open_connections: usize,
    /// What has been allowed and denied so far.
    #[serde(flatten)]
    pub traffic: NetworkReport,
}

/// A port of the sandbox that is reachable on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PublishedPort {
    /// The host's address.
    pub address: IpAddr,
    /// The port on the host.
    pub host_port: u16,
    /// The port in the sandbox.
    pub port: u16,
}

impl PublishedPort {
    /// Returns where a client on the host connects.
    pub fn host_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.host_port)
    }
}

/// A port of the host's loopback that is reachable in the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ForwardedHostPort {
    /// The port in the sandbox.
    pub port: u16,
    /// The port on the host.
    pub host_port: u16,
}
