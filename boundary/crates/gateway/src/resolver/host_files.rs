//! Reads the host's files about names. They are read for each lookup, because they change when the
//! host joins another network.

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use resolv_conf::{Config, ScopedIp};
use rustix::net::{AddressFamily, SocketType, netdevice, socket};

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
        Self::parse(&read(RESOLV_CONF))
    }

    /// Lines that make no sense are skipped, as the C library does.
    fn parse(resolv_conf: &[u8]) -> Self {
        Self(Config::parse_with_errors(resolv_conf).0)
    }

    pub(super) fn servers(&self) -> Vec<SocketAddr> {
        let mut servers = Vec::new();
        for server in self.0.get_nameservers_or_local().iter().take(MAX_SERVERS) {
            servers.push(match server {
                ScopedIp::V4(ip) => SocketAddr::from((*ip, PORT)),
                ScopedIp::V6(ip, scope) => {
                    let scope = scope.as_deref().and_then(interface_index);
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
        self.search_order(name, || !addresses_in_hosts_file(name).is_empty())
    }

    fn search_order(&self, name: &HostName, is_in_hosts_file: impl Fn() -> bool) -> Vec<HostName> {
        let mut names = Vec::new();
        // Containers often have `ndots:0`, with which the C library still completes a single label.
        if name.dots() < self.0.ndots.max(1) as usize {
            for domain in self.0.get_last_search_or_domain() {
                names.extend(format!("{name}.{domain}").parse());
            }
        }
        if name.dots() > 0 || is_in_hosts_file() {
            names.insert(0, name.clone());
        } else {
            names.push(name.clone());
        }
        names
    }
}

/// Reads the scope of a link-local address, which is an interface's number or name.
fn interface_index(scope: &str) -> Option<u32> {
    if let Ok(number) = scope.parse() {
        return Some(number);
    }
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).ok()?;
    netdevice::name_to_index(socket, scope).ok()
}

pub(super) fn addresses_in_hosts_file(name: &HostName) -> Vec<IpAddr> {
    addresses_in(&read(HOSTS), name)
}

fn addresses_in(hosts: &[u8], name: &HostName) -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for line in String::from_utf8_lossy(hosts).lines() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ip, name};

    fn servers(resolv_conf: &str) -> Vec<String> {
        let servers = ResolverSettings::parse(resolv_conf.as_bytes()).servers();
        servers.iter().map(SocketAddr::to_string).collect()
    }

    fn search(resolv_conf: &str, asked: &str, is_in_hosts_file: bool) -> String {
        let settings = ResolverSettings::parse(resolv_conf.as_bytes());
        let names = settings.search_order(&name(asked), || is_in_hosts_file);
        Vec::from_iter(names.iter().map(HostName::as_str)).join(" ")
    }

    #[test]
    fn the_first_three_valid_servers_are_asked() {
        let file = "# a\nnonsense\nnameserver x\nnameserver 192.0.2.1\nnameserver fe80::1%2\n\
                    nameserver 2001:db8::1\nnameserver 192.0.2.4\n";
        assert_eq!(
            servers(file),
            ["192.0.2.1:53", "[fe80::1%2]:53", "[2001:db8::1]:53"]
        );
        assert_eq!(servers("nameserver fe80::1%lo\n"), ["[fe80::1%1]:53"]);
        assert_eq!(servers("")[0], "127.0.0.1:53");
    }

    #[test]
    fn a_single_label_is_completed_first_unless_the_hosts_file_has_it() {
        let file = "search a.example B.example.\n";
        assert_eq!(search(file, "db", false), "db.a.example db.b.example db");
        assert_eq!(search(file, "db", true), "db db.a.example db.b.example");
        assert_eq!(
            search("domain a.example\noptions ndots:0\n", "db", false),
            "db.a.example db"
        );
        assert_eq!(
            search("search .\noptions edns0 trust-ad\n", "db", false),
            "db"
        );
    }

    #[test]
    fn a_name_with_a_dot_is_completed_last_and_only_below_ndots() {
        assert_eq!(search("search a.example\n", "db.test", false), "db.test");
        let file = "search a.example\noptions ndots:5\n";
        assert_eq!(search(file, "db.test", false), "db.test db.test.a.example");
    }

    #[test]
    fn the_hosts_file_gives_every_address_of_a_name_or_an_alias() {
        let hosts = b"192.0.2.1\tother DB.example. # \xff\n# 192.0.2.2 db.example\n\
                      192.0.2.3 mydb.example # db.example\nbad db.example\n\n2001:db8::1 db.example\r\n";
        assert_eq!(
            addresses_in(hosts, &name("db.example")),
            [ip("192.0.2.1"), ip("2001:db8::1")]
        );
    }
}
