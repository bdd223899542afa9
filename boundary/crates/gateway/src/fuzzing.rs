//! Asserts what must hold of each parser for any input, beyond not panicking. The targets in
//! `tests/fuzz/` call these.

use std::fmt::{Debug, Display};
use std::net::IpAddr;
use std::str::FromStr;

use crate::inspect::{Inspector, ProxyRewriting};
use crate::interception::Packet;
use crate::rules::{Destination, HostName, Rules};
use crate::{HostPort, Proxies, Publish, Rule, SyntaxError, netlink};

/// Reads the text as a rule, as a published port and as a host port.
pub fn network_rules(text: &str) {
    parse_and_read_back::<Publish>(text);
    parse_and_read_back::<HostPort>(text);
    if let Some(rule) = parse_and_read_back::<Rule>(text) {
        assert_eq!(text.to_ascii_uppercase().parse().as_ref(), Ok(&rule));
        let mut rules = Rules::default();
        rules.allow(&rule);
        assert!(rules.revoke(&rule));
        assert_eq!(rules, Rules::default());
    }
}

fn parse_and_read_back<T>(text: &str) -> Option<T>
where
    T: FromStr<Err = SyntaxError> + Display + Debug + PartialEq,
{
    let value = text.parse::<T>().ok()?;
    assert_eq!(value.to_string().parse().as_ref(), Ok(&value));
    Some(value)
}

/// Reads what a client sends, both whole and in pieces. The last byte gives their size.
pub fn inspector(input: &[u8]) {
    let Some((&size, stream)) = input.split_last() else {
        return;
    };
    let size = usize::from(size) + 1;
    let whole = inspect(Inspector::default(), [stream]);
    assert_eq!(inspect(Inspector::default(), stream.chunks(size)), whole);
    if let Some((hosts, bytes)) = whole {
        assert!(stream.starts_with(&bytes));
        for host in hosts {
            assert!(host.parse::<HostName>().is_ok() || host.parse::<IpAddr>().is_ok());
        }
    }

    let for_proxy = || {
        Inspector::for_proxy(ProxyRewriting {
            host: "example.org".into(),
            authorization: String::new(),
        })
    };
    let whole = inspect(for_proxy(), [stream]);
    assert_eq!(inspect(for_proxy(), stream.chunks(size)), whole);
}

/// Returns all the hosts and the bytes that are cleared, or `None` if the stream is refused.
pub(crate) fn inspect<'a>(
    mut inspector: Inspector,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Option<(Vec<String>, Vec<u8>)> {
    let (mut hosts, mut bytes) = (Vec::new(), Vec::new());
    for piece in pieces {
        let cleared = inspector.feed(piece).ok()?;
        hosts.extend(cleared.hosts);
        bytes.extend(cleared.bytes);
    }
    Some((hosts, bytes))
}

/// Reads the bytes as a netlink reply, as netlink attributes and as an IP packet.
pub fn packets(bytes: &[u8]) {
    if let Ok(body) = netlink::read_reply(bytes) {
        assert!(bytes.ends_with(body));
    }
    let kind = libc::NFULA_PAYLOAD as u16;
    if let Some(value) = netlink::find_attribute(bytes, kind) {
        let again = netlink::attribute(kind, value);
        assert_eq!(netlink::find_attribute(&again, kind), Some(value));
    }
    let ends = |packet: &[u8]| match Packet::parse(packet) {
        Some(Packet::Syn(syn)) => Some((syn.source, syn.destination)),
        _ => None,
    };
    if let Some(Packet::Syn(syn)) = Packet::parse(bytes) {
        assert_eq!(ends(&syn.rebuild()), Some((syn.source, syn.destination)));
        assert_eq!(ends(&syn.reset()), Some((syn.destination, syn.source)));
    }
}

/// Reads the first line as `HTTPS_PROXY`, and the rest as `NO_PROXY`.
pub fn proxy_variables(text: &str) {
    let (proxy, exceptions) = text.split_once('\n').unwrap_or((text, ""));
    let read = |proxy: &str| {
        Proxies::from_variables(|name| match name {
            "HTTPS_PROXY" => Some(proxy.to_owned()),
            "NO_PROXY" => Some(exceptions.to_owned()),
            _ => None,
        })
    };
    let destination = Destination {
        names: Vec::from_iter("example.org".parse()),
        address: None,
        port: 443,
    };
    match read(proxy) {
        Ok(proxies) => {
            if let Some(proxy) = proxies.choose(&destination) {
                assert!(proxies.may_carry(&destination.names[0]));
                let header = proxy.authorization.trim_end_matches("\r\n");
                assert!(!header.contains(char::is_control));
            }
        }
        // An error that does not depend on the value cannot show a password.
        Err(error) => {
            let fixed_errors = [read("http://").err(), read("socks5://example.org").err()];
            assert!(fixed_errors.contains(&Some(error)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::testing::seeded;

    /// Takes one of a target's seeds, and changes, removes or repeats a few of its bytes.
    fn mutated_seed(target: &str) -> impl Strategy<Value = Vec<u8>> + use<> {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/fuzz/seeds");
        let files = fs::read_dir(seeds.join(target)).unwrap();
        let mut seeds = Vec::from_iter(files.map(|file| fs::read(file.unwrap().path()).unwrap()));
        seeds.sort();
        let edits = vec((0..3, any::<Index>(), any::<Index>(), any::<u8>()), 0..4);
        (select(seeds), edits).prop_map(|(mut bytes, edits)| {
            for (kind, place, other_place, byte) in edits {
                let place = place.index(bytes.len());
                match kind {
                    0 => bytes[place] = byte,
                    1 => drop(bytes.remove(place)),
                    _ => bytes.insert(place, *other_place.get(&bytes)),
                }
            }
            bytes
        })
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn rules_near_the_seeds(bytes in mutated_seed("network_rules")) {
            network_rules(&String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn streams_near_the_seeds(bytes in mutated_seed("inspector"), size in 0..40_u8) {
            inspector(&[&bytes[..], &[size]].concat());
        }

        #[test]
        fn packets_near_the_seeds(bytes in mutated_seed("packets")) {
            packets(&bytes);
        }

        #[test]
        fn variables_near_the_seeds(bytes in mutated_seed("proxy_variables")) {
            proxy_variables(&String::from_utf8_lossy(&bytes));
        }
    }
}
