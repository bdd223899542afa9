//! Reads the host's files about names. They are read for each lookup, because they change when the
//! host joins another network.

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use resolv_conf::{Config, ScopedIp};

use crate::rules::HostName;

const HOSTS: &str = "/etc/hosts";
const RESOLV_CONF: &str = "/etc/resolv.conf";
pub(crate) const HOST_FILES: [&str; 2] = [HOSTS, RESOLV_CONF];

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The C library asks no more servers than this.
const MAX_SERVERS: usize = 3;
const PORT: u16 = 53;

pub(crate) struct ResolverSettings(Config);

impl ResolverSettings {
    pub(crate) fn read() -> Self {
        // Lines that make no sense are skipped, as the C library does.
        Self(Config::parse_with_errors(&read(RESOLV_CONF)).0)
    }

    pub(super) fn servers(&self) -> Vec<SocketAddr> {
        let mut servers = Vec::new();
        for server in self.0.get_nameservers_or_local().iter().take(MAX_SERVERS) {
            servers.push(match server {
                ScopedIp::V4(ip) => SocketAddr::from((*ip, PORT)),
                ScopedIp::V6(ip, scope) => {
                    let scope = scope.as_deref().and_then(|number| number.parse().ok());
                    SocketAddrV6::new(*ip, PORT, 0, scope.unwrap_or(0)).into()
                }
            });
        }
        servers
    }

    /// Returns the names that the host would try for this one, in order.
    ///
    /// A name with a dot is tried as it is first, so that it rarely reaches another domain's server.
    pub(crate) fn names_to_try(&self, name: &HostName) -> Vec<HostName> {
        let mut names = Vec::new();
        if name.dots() < self.0.ndots as usize {
            for domain in self.0.get_last_search_or_domain() {
                names.extend(format!("{name}.{domain}").parse());
            }
        }
        if name.dots() > 0 || !addresses_in_hosts_file(name).is_empty() {
            names.insert(0, name.clone());
        } else {
            names.push(name.clone());
        }
        names
    }
}

pub(super) fn addresses_in_hosts_file(name: &HostName) -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for line in String::from_utf8_lossy(&read(HOSTS)).lines() {
        let mut words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        if let Some(address) = words.next()
            && words.any(|word| {
                word.trim_end_matches('.')
                    .eq_ignore_ascii_case(name.as_str())
            })
        {
            addresses.extend(address.parse::<IpAddr>());
        }
    }
    addresses
}

/// A file that cannot be read counts as empty.
fn read(path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(file) = File::open(path) {
        let _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    }
    bytes
}
