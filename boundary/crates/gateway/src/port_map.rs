//! Reads and writes the values of `--publish` and `--host-port`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::rules::{SyntaxError, parse_port};

/// A port of the sandbox that is reachable on the host, written `[[ADDRESS:]HOSTPORT:]PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "NumberOrText", into = "String")]
pub struct Publish {
    /// The default is 127.0.0.1.
    address: Option<IpAddr>,
    /// Zero asks for a free port.
    host_port: u16,
    pub(crate) port: u16,
}

impl Publish {
    /// Returns whether the host's port is left to the kernel to choose.
    pub fn takes_free_port(&self) -> bool {
        self.host_port == 0
    }

    pub(crate) fn host_address(&self) -> SocketAddr {
        let address = self.address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        SocketAddr::new(address, self.host_port)
    }

    /// Returns whether the parts that were written agree with a port that is published.
    pub(crate) fn describes(&self, host_address: SocketAddr, port: u16) -> bool {
        self.port == port
            && (self.host_port == 0 || self.host_port == host_address.port())
            && self.address.is_none_or(|own| own == host_address.ip())
    }
}

impl FromStr for Publish {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse_publish(text.trim()).ok_or(SyntaxError::new(
            "write PORT, HOSTPORT:PORT or ADDRESS:HOSTPORT:PORT, like 3000, 8080:3000 or \
             0.0.0.0:8080:3000; only single TCP ports can be published",
        ))
    }
}

fn parse_publish(text: &str) -> Option<Publish> {
    let text = text.strip_suffix("/tcp").unwrap_or(text);
    let mut parts = text.rsplitn(3, ':');
    let port = parse_port(parts.next()?)?;
    let host_port = match parts.next() {
        None | Some("") => 0,
        Some(number) => number.parse().ok()?,
    };
    let address = match parts.next() {
        None => None,
        Some("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
        Some(address) => Some(address.trim_matches(['[', ']']).parse().ok()?),
    };
    Some(Publish {
        address,
        host_port,
        port,
    })
}

impl fmt::Display for Publish {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.address, self.host_port) {
            (Some(_), _) => write!(out, "{}:{}", self.host_address(), self.port),
            (None, 0) => write!(out, "{}", self.port),
            (None, host_port) => write!(out, "{host_port}:{}", self.port),
        }
    }
}

/// A port of the host's loopback that appears on the sandbox's, written `[PORT:]HOSTPORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "NumberOrText", into = "String")]
pub struct HostPort {
    /// The port inside the sandbox.
    pub port: u16,
    pub host_port: u16,
}

impl FromStr for HostPort {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        let (port, host_port) = text.split_once(':').unwrap_or((text, text));
        match (parse_port(port), parse_port(host_port)) {
            (Some(port), Some(host_port)) => Ok(Self { port, host_port }),
            _ => Err(SyntaxError::new(
                "write HOSTPORT or PORT:HOSTPORT, with ports from 1 to 65535, like 11434 or \
                 5432:15432",
            )),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.port, self.host_port)
    }
}

/// People write a single port in a policy file with or without quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a port, or a string like \"8080:3000\"")]
enum NumberOrText {
    Number(i64),
    Text(String),
}

impl NumberOrText {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

impl TryFrom<NumberOrText> for Publish {
    type Error = SyntaxError;

    fn try_from(value: NumberOrText) -> Result<Self, SyntaxError> {
        value.parse()
    }
}

impl TryFrom<NumberOrText> for HostPort {
    type Error = SyntaxError;

    fn try_from(value: NumberOrText) -> Result<Self, SyntaxError> {
        value.parse()
    }
}

impl From<Publish> for String {
    fn from(publish: Publish) -> Self {
        publish.to_string()
    }
}

impl From<HostPort> for String {
    fn from(host_port: HostPort) -> Self {
        host_port.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_publish_gives_its_address_and_reads_back() {
        for (typed, host_address) in [
            ("3000", "127.0.0.1:0"),
            ("0:3000", "127.0.0.1:0"),
            (" 8080:3000/tcp ", "127.0.0.1:8080"),
            ("localhost:8080:3000", "127.0.0.1:8080"),
            ("0.0.0.0::3000", "0.0.0.0:0"),
            ("[::1]:8080:3000", "[::1]:8080"),
            ("::1:8080:3000", "[::1]:8080"),
        ] {
            let publish: Publish = typed.parse().unwrap();
            assert_eq!(publish.host_address().to_string(), host_address);
            assert_eq!(publish.port, 3000);
            assert_eq!(publish.takes_free_port(), host_address.ends_with(":0"));
            assert_eq!(publish.to_string().parse(), Ok(publish));
        }
    }

    #[test]
    fn a_host_port_comes_last() {
        for (typed, port, host_port) in [("11434", 11434, 11434), (" 5432:15432", 5432, 15432)] {
            assert_eq!(typed.parse(), Ok(HostPort { port, host_port }));
        }
    }

    #[test]
    fn a_mistake_is_answered_with_the_forms() {
        let mistakes = "|0|65536|-1|http|80:|80:0|80,443|80-90|53/udp|127.0.0.1:80|localhost:80|\
                        example.org:80:80|http://localhost:80";
        for typed in mistakes.split('|') {
            let error = typed.parse::<Publish>().unwrap_err().to_string();
            assert!(error.contains("ADDRESS:HOSTPORT:PORT"), "{typed}: {error}");
            let error = typed.parse::<HostPort>().unwrap_err().to_string();
            assert!(error.contains("PORT:HOSTPORT"), "{typed}: {error}");
        }
    }

    #[test]
    fn a_port_is_read_with_or_without_quotes() {
        let read = |json| serde_json::from_str::<Publish>(json).ok();
        assert_eq!(read("3000"), Some("3000".parse().unwrap()));
        assert_eq!(read("\"3000\""), read("3000"));
        assert_eq!(read("68536"), None);
    }

    #[test]
    fn only_the_parts_that_were_written_must_match_a_published_port() {
        let published = "0.0.0.0:8080".parse().unwrap();
        let describes = |text: &str| text.parse::<Publish>().unwrap().describes(published, 3000);
        assert!(describes("3000") && describes("8080:3000") && describes("0.0.0.0::3000"));
        assert!(!describes("8080") && !describes("81:3000") && !describes("127.0.0.1:8080:3000"));
    }
}
