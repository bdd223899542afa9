//! Reads and writes one rule, `HOST[:PORTS]`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use super::ports::Ports;
use super::{HostName, SyntaxError};

/// Some hosts and some of their ports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    pub(super) hosts: HostPattern,
    /// The default depends on what the rule is used for.
    pub(super) ports: Option<Ports>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HostPattern {
    Name(HostName),
    /// Every name below this one, at any depth, but not this name itself.
    Below(HostName),
    /// A single address is a range of one.
    Range(IpNet),
    Any,
}

impl Rule {
    /// Returns whether the rule names the loopback, which inside the sandbox is the sandbox's own.
    pub fn is_loopback(&self) -> bool {
        match &self.hosts {
            HostPattern::Name(name) | HostPattern::Below(name) => name.is_localhost(),
            HostPattern::Range(range) => range.addr().is_loopback(),
            HostPattern::Any => false,
        }
    }
}

pub(super) fn parse_rule(text: &str) -> Result<Rule, SyntaxError> {
    let (hosts, ports) = split_off_ports(text)?;
    Ok(Rule {
        hosts: hosts.parse()?,
        ports: ports.map(str::parse).transpose()?,
    })
}

/// Splits at the colon before the ports. The colons of an IPv6 address are not that one.
fn split_off_ports(text: &str) -> Result<(&str, Option<&str>), SyntaxError> {
    if let Some(bracketed) = text.strip_prefix('[') {
        return match bracketed.split_once(']') {
            Some((hosts, "")) => Ok((hosts, None)),
            Some((hosts, rest)) if rest.starts_with(':') => Ok((hosts, Some(&rest[1..]))),
            _ => Err(SyntaxError::new(
                "write IPv6 like [2001:db8::1]:22 or [2001:db8::/32]:22",
            )),
        };
    }
    if text.parse::<Ipv6Addr>().is_ok() || text.parse::<IpNet>().is_ok() {
        return Ok((text, None));
    }
    match text.rsplit_once(':') {
        Some((hosts, _)) if hosts.contains(':') && !hosts.contains('/') => Err(SyntaxError::new(
            "write HOST or HOST:PORTS, with an IPv6 address in brackets, like [2001:db8::1]:22",
        )),
        Some((hosts, ports)) => Ok((hosts, Some(ports))),
        None => Ok((text, None)),
    }
}

impl FromStr for HostPattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text == "*" {
            return Ok(Self::Any);
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Range(address.to_canonical().into()));
        }
        if let Some((front, _)) = text.split_once('/') {
            return parse_range(text, front).map(Self::Range);
        }
        if let Some(suffix) = text.strip_prefix("*.")
            && !suffix.contains('*')
        {
            return Ok(Self::Below(suffix.parse()?));
        }
        if text.contains('*') || text.starts_with('.') {
            return Err(SyntaxError::new(
                "write a wildcard like *.example.org, or * alone, and addresses like 192.0.2.0/24",
            ));
        }
        Ok(Self::Name(text.parse()?))
    }
}

/// Reads a CIDR range. `front` is the text before its slash.
fn parse_range(text: &str, front: &str) -> Result<IpNet, SyntaxError> {
    let advice = match text.parse::<IpNet>() {
        Ok(range) if range == range.trunc() => return Ok(without_ipv4_mapping(range)),
        Ok(range) => format!(
            "write {} for the whole range, or {front} for the one address",
            range.trunc()
        ),
        Err(_) => "write a range like 192.0.2.0/24 or 2001:db8::/32".to_owned(),
    };
    Err(SyntaxError::new(advice))
}

/// Addresses are compared in their IPv4 form, so a range within `::ffff:0:0/96` would match none.
fn without_ipv4_mapping(range: IpNet) -> IpNet {
    if let IpNet::V6(mapped) = range
        && let Some(first) = mapped.addr().to_ipv4_mapped()
        && let Some(prefix_length) = mapped.prefix_len().checked_sub(96)
        && let Ok(plain) = Ipv4Net::new(first, prefix_length)
    {
        return plain.into();
    }
    range
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = match &self.hosts {
            HostPattern::Name(name) => name.to_string(),
            HostPattern::Below(suffix) => format!("*.{suffix}"),
            HostPattern::Range(range) if is_one_address(range) => range.addr().to_string(),
            HostPattern::Range(range) => range.to_string(),
            HostPattern::Any => "*".to_owned(),
        };
        match &self.ports {
            None => out.write_str(&hosts),
            Some(ports) if hosts.contains(':') => write!(out, "[{hosts}]:{ports}"),
            Some(ports) => write!(out, "{hosts}:{ports}"),
        }
    }
}

pub(super) fn is_one_address(range: &IpNet) -> bool {
    range.prefix_len() == range.max_prefix_len()
}

impl TryFrom<String> for Rule {
    type Error = SyntaxError;

    fn try_from(text: String) -> Result<Self, SyntaxError> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
