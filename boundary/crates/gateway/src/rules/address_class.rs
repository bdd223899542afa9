//! Sorts addresses by how explicit a rule must be to reach them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::HostName;

/// Where cloud providers hand out credentials, or take orders for the machine.
const METADATA: [IpAddr; 13] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 2)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 23)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42)),
    IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe)),
];

/// Each class takes a more explicit rule than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AddressClass {
    /// Any rule that matches reaches it.
    Public,
    /// No wildcard reaches it.
    Private,
    /// It is the host's own, or means something only on the host or its link. Only a rule for the
    /// address, or for a range other than `/0`, reaches it.
    Local,
    /// Only a rule for this one address reaches it.
    Metadata,
}

/// An address outside the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) ip: IpAddr,
    pub(crate) class: AddressClass,
}

impl Address {
    pub(crate) fn new(ip: IpAddr, is_hosts_own: bool) -> Self {
        let ip = ip.to_canonical();
        let mut class = AddressClass::of(ip);
        if is_hosts_own {
            class = class.max(AddressClass::Local);
        }
        Self { ip, class }
    }

    /// Returns the IPv4 address to which a translator or a tunnel would deliver this IPv6 one.
    pub(crate) fn embedded_ipv4(&self) -> Option<IpAddr> {
        match self.ip {
            IpAddr::V4(_) => None,
            IpAddr::V6(ip) => embedded_ipv4(ip).map(IpAddr::V4),
        }
    }
}

impl AddressClass {
    fn of(ip: IpAddr) -> Self {
        if METADATA.contains(&ip) {
            return Self::Metadata;
        }
        match ip {
            IpAddr::V4(ip) => Self::of_ipv4(ip),
            IpAddr::V6(ip) => Self::of_ipv6(ip),
        }
    }

    fn of_ipv4(ip: Ipv4Addr) -> Self {
        match ip.octets() {
            [0 | 127 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] => Self::Local,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_ipv6(ip: Ipv6Addr) -> Self {
        let class = match ip.segments() {
            [0x2000..=0x3fff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, _, _] => Self::Public,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
            _ => Self::Local,
        };
        match embedded_ipv4(ip) {
            Some(embedded) => class.max(Self::of(embedded.into())),
            None => class,
        }
    }

    /// Judges by its name a host that only the proxy can look up.
    pub(super) fn of_name(name: &HostName) -> Self {
        const PRIVATE_SUFFIXES: [&str; 4] = ["internal", "local", "localdomain", "home.arpa"];
        if name.is_localhost() || name.as_str() == "metadata.google.internal" {
            Self::Local
        } else if name.dots() == 0 || PRIVATE_SUFFIXES.iter().any(|end| name.is_below(end)) {
            Self::Private
        } else {
            Self::Public
        }
    }
}

fn embedded_ipv4(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    let (high, low) = match ip.segments() {
        // NAT64 (RFC 6052 and RFC 8215), and 6to4 (RFC 3056).
        [0x64, 0xff9b, 0 | 1, _, _, _, high, low] | [0x2002, high, low, ..] => (high, low),
        // Teredo (RFC 4380) inverts the bits.
        [0x2001, 0, .., high, low] => (!high, !low),
        // ISATAP (RFC 5214) works under any prefix.
        [.., 0 | 0x200, 0x5efe, high, low] => (high, low),
        // The "compatible" (RFC 4291) and "translated" (RFC 2765) forms. `::1` is neither.
        [0, 0, 0, 0, 0 | 0xffff, 0, high @ 1..=0xffff, low] => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
}
