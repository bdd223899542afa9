//! Describes what a filtered network carried, and what it refused.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What passed through the gateway of a filtered network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NetworkReport {
    /// The first 100 destinations that were reached.
    pub allowed: Vec<AllowedTraffic>,
    /// How many connections went to destinations beyond those.
    pub unlisted_connections: u64,
    /// The first 100 things that were refused.
    pub denied: Vec<DeniedTraffic>,
    /// How many refusals there were beyond those.
    pub unlisted_denials: u64,
    /// Whether the gateway died or stopped answering. The network was closed from then on, and the
    /// counts are lower bounds.
    pub gateway_lost: bool,
}

/// The connections to one destination.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AllowedTraffic {
    /// The name or address; `localhost` for a port of the host's loopback.
    pub host: String,
    /// The destination's port.
    pub port: u16,
    /// How many connections were made.
    pub connections: u64,
    /// How many bytes left the sandbox.
    pub bytes_sent: u64,
    /// How many bytes entered the sandbox.
    pub bytes_received: u64,
}

/// The refusals of one destination, for one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DeniedTraffic {
    /// The name or address that the command asked for.
    pub host: String,
    /// The destination's port; null for a lookup, or for a packet that has none.
    pub port: Option<u16>,
    /// How often it was refused.
    pub count: u64,
    /// Why it was refused.
    pub reason: DenialReason,
}

/// Why the gateway refused a lookup, a connection or a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DenialReason {
    /// No rule allows it.
    #[default]
    NotAllowed,
    /// A `--deny-host` rule covers it.
    DeniedByRule,
    /// The rule that covers it cannot reach this kind of address, such as a private one.
    RestrictedAddress,
    /// The connection named this host in HTTP or TLS, and it is not allowed.
    ServerName,
    /// The connection began as HTTP or TLS, and the host that it named could not be read.
    MalformedRequest,
    /// It is not TCP.
    NotTcp,
    /// Too many connections or lookups were under way.
    Limit,
    /// The host's proxy refused it.
    Proxy,
    /// A later release wrote a reason that this one does not know.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for DenialReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotAllowed => "no rule allows it",
            Self::DeniedByRule => "a --deny-host rule covers it",
            Self::RestrictedAddress => "its address is not public, and no rule names that address",
            Self::ServerName => "a request named this host, and no rule allows it",
            Self::MalformedRequest => "the host that the request names could not be read",
            Self::NotTcp => "only TCP is carried",
            Self::Limit => "too many were under way at once",
            Self::Proxy => "the host's proxy refused it",
            Self::Unknown => "for a reason that this release does not know",
        })
    }
}
