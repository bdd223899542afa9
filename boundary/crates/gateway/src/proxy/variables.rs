//! Reads the host's proxy variables, and chooses the proxy for a destination.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use crate::rules::{Destination, HostName, SyntaxError, parse_port};

/// The host's proxies. By default there are none.
#[derive(Default)]
pub struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    exceptions: Vec<Exception>,
}

pub(crate) struct Proxy {
    /// This is a name, or an address without brackets.
    pub(super) host: String,
    pub(super) port: u16,
    /// This is a whole header line, or empty.
    pub(crate) authorization: String,
}

/// One entry of `NO_PROXY`.
struct Exception {
    hosts: ExceptedHosts,
    port: Option<u16>,
}

enum ExceptedHosts {
    All,
    /// This name, and those below it.
    Domain(HostName),
    Range(IpNet),
}

impl Proxies {
    /// Reads the variables through `variable`. The name in lower case wins, as it does for curl.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, SyntaxError> {
        let first_set = |names: &[&'static str]| {
            let is_set = |name| {
                Some((
                    name,
                    variable(name).filter(|value| !value.trim().is_empty())?,
                ))
            };
            names.iter().copied().find_map(is_set)
        };
        let proxy = |lower_case, upper_case| match first_set(&[
            lower_case,
            upper_case,
            "all_proxy",
            "ALL_PROXY",
        ]) {
            Some((name, value)) => Proxy::parse(name, value.trim()).map(Some),
            None => Ok(None),
        };
        let (_, exceptions) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Ok(Self {
            http: proxy("http_proxy", "HTTP_PROXY")?,
            https: proxy("https_proxy", "HTTPS_PROXY")?,
            exceptions: exceptions
                .split([',', ' ', '\t', '\n'])
                .filter_map(Exception::parse)
                .collect(),
        })
    }

    /// Returns whether a proxy is used for this name on some port.
    pub(crate) fn may_carry(&self, name: &HostName) -> bool {
        let is_excepted = |exception: &Exception| {
            exception.port.is_none() && exception.hosts.has(Some(name), None)
        };
        (self.http.is_some() || self.https.is_some()) && !self.exceptions.iter().any(is_excepted)
    }

    pub(crate) fn choose(&self, destination: &Destination) -> Option<&Proxy> {
        let ip = destination.address.map(|address| address.ip);
        if ip.is_some_and(is_relative_to_machine) {
            return None;
        }
        for exception in &self.exceptions {
            if exception.port.is_none_or(|port| port == destination.port)
                && exception.hosts.has(destination.names.first(), ip)
            {
                return None;
            }
        }
        let either = self.https.as_ref().or(self.http.as_ref());
        match (destination.port, ip) {
            (80, Some(_)) => self.http.as_ref(),
            (80, None) => self.http.as_ref().or(either),
            (443, Some(_)) => self.https.as_ref(),
            _ => either,
        }
    }
}

/// To a proxy, such an address would mean its own machine or link.
fn is_relative_to_machine(ip: IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_link_local || ip.is_loopback() || ip.is_unspecified()
}

impl Proxy {
    /// The errors do not quote the value, which may hold a password.
    fn parse(variable: &str, value: &str) -> Result<Self, SyntaxError> {
        let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(SyntaxError::new(format!(
                "{variable} names a kind of proxy that the filtered network cannot use; name one \
                 that begins with http://, or unset it"
            )));
        }
        // A strict URL would end at a slash in the password, and take the user's name for the host.
        let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let Some((host, port)) = parse_host_and_port(address) else {
            return Err(SyntaxError::new(format!(
                "{variable} is not a URL; write it like http://proxy.example.org:3128, or unset it"
            )));
        };
        let mut authorization = String::new();
        if !credentials.is_empty() {
            let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
            let plain = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
            authorization = format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(plain));
        }
        Ok(Self {
            host,
            port,
            authorization,
        })
    }
}

/// Reads `HOST[:PORT][/PATH]`.
fn parse_host_and_port(text: &str) -> Option<(String, u16)> {
    let authority = text.split('/').next()?;
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, parse_port(port)?),
        _ => (authority, 80),
    };
    let host = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => host.parse::<HostName>().ok()?.to_string(),
    };
    Some((host, port))
}

impl Exception {
    /// Returns `None` for an entry that makes no sense, which other programs skip too.
    fn parse(entry: &str) -> Option<Self> {
        if let Some(hosts) = ExceptedHosts::parse(entry) {
            return Some(Self { hosts, port: None });
        }
        let (hosts, port) = entry.rsplit_once(':')?;
        Some(Self {
            hosts: ExceptedHosts::parse(hosts)?,
            port: Some(parse_port(port)?),
        })
    }
}

impl ExceptedHosts {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_matches(['[', ']']);
        if text == "*" {
            Some(Self::All)
        } else if let Ok(address) = text.parse::<IpAddr>() {
            Some(Self::Range(address.to_canonical().into()))
        } else if let Ok(range) = text.parse() {
            Some(Self::Range(range))
        } else {
            text.trim_start_matches(['*', '.'])
                .parse()
                .ok()
                .map(Self::Domain)
        }
    }

    fn has(&self, name: Option<&HostName>, ip: Option<IpAddr>) -> bool {
        match self {
            Self::All => true,
            Self::Domain(domain) => {
                name.is_some_and(|name| name == domain || name.is_below(domain.as_str()))
            }
            Self::Range(range) => ip.is_some_and(|ip| range.contains(&ip)),
        }
    }
}

#[cfg(test)]
mod tests;
