//! Tests which rules reach which addresses, in every spelling.

use std::net::Ipv4Addr;

use boundary_report::DenialReason;
use ipnet::{IpAdd, IpNet, IpSub};
use proptest::prelude::*;

use super::rules;
use crate::rules::Address;
use crate::rules::AddressClass::{self, Local, Metadata, Private, Public};
use crate::testing::{destination, ip, seeded};

/// The first range that holds an address gives its class.
const RANGES: [(&str, AddressClass); 24] = [
    ("169.254.169.254/32", Metadata),
    ("169.254.170.2/32", Metadata),
    ("100.100.100.200/32", Metadata),
    ("168.63.129.16/32", Metadata),
    ("fd00:ec2::254/128", Metadata),
    ("0.0.0.0/8", Local),        // RFC 1122
    ("127.0.0.0/8", Local),      // RFC 1122
    ("169.254.0.0/16", Local),   // RFC 3927
    ("192.0.0.0/24", Local),     // RFC 6890
    ("224.0.0.0/4", Local),      // RFC 5771
    ("240.0.0.0/4", Local),      // RFC 1112
    ("10.0.0.0/8", Private),     // RFC 1918
    ("172.16.0.0/12", Private),  // RFC 1918
    ("192.168.0.0/16", Private), // RFC 1918
    ("100.64.0.0/10", Private),  // RFC 6598
    ("0.0.0.0/0", Public),
    ("::/127", Local),         // RFC 4291
    ("fe80::/10", Local),      // RFC 4291
    ("ff00::/8", Local),       // RFC 4291
    ("64:ff9b:1::/48", Local), // RFC 8215
    ("fc00::/7", Private),     // RFC 4193
    ("fec0::/10", Private),    // RFC 3879
    ("2000::/3", Public),      // RFC 4291
    ("::/0", Local),
];

fn class_of(address: &str) -> AddressClass {
    Address::new(ip(address), false).class
}

fn ranges() -> impl Iterator<Item = (IpNet, AddressClass)> {
    RANGES
        .iter()
        .map(|&(range, class)| (range.parse().unwrap(), class))
}

/// The first six can be public. The others are never routed beyond a site.
fn spellings(address: Ipv4Addr) -> [String; 9] {
    let groups = |bits: u32| format!("{:x}:{:x}", bits >> 16, bits & 0xffff);
    [
        address.to_string(),
        format!("::ffff:{address}"),
        format!("64:ff9b::{address}"),
        format!("2002:{}::1", groups(address.to_bits())),
        format!("2001:0:c000:201::{}", groups(!address.to_bits())),
        format!("2001:db8::5efe:{address}"),
        format!("64:ff9b:1::{address}"),
        format!("::ffff:0:{address}"),
        format!("::{address}"),
    ]
}

fn check(allowed: &str, denied: &[&str], address: &str) -> Result<(), DenialReason> {
    let destination = destination(&["a.example.org"], address, 443);
    rules(&[allowed], denied)
        .check_connection(&destination)
        .map(drop)
}

#[test]
fn the_ends_of_each_range_and_their_neighbours_have_the_class_of_the_rfcs() {
    for (range, _) in ranges() {
        let neighbours = match range {
            IpNet::V4(range) => [
                range.network().saturating_sub(1).into(),
                range.broadcast().saturating_add(1).into(),
            ],
            IpNet::V6(range) => [
                range.network().saturating_sub(1).into(),
                range.broadcast().saturating_add(1).into(),
            ],
        };
        for address in [[range.network(), range.broadcast()], neighbours].concat() {
            let (_, expected) = ranges()
                .find(|(range, _)| range.contains(&address))
                .unwrap();
            assert_eq!(class_of(&address.to_string()), expected, "{address}");
        }
    }
}

#[test]
fn a_more_explicit_rule_reaches_a_more_restricted_address() {
    let addresses = ["192.0.2.1", "10.0.0.1", "169.254.0.1", "169.254.169.254"];
    for (rule, expected) in [
        ("*", [true, false, false, false]),
        ("*.example.org", [true, false, false, false]),
        ("a.example.org", [true, true, false, false]),
        ("0.0.0.0/0", [true, true, false, false]),
        ("169.254.0.0/16", [false, false, true, false]),
        ("169.254.169.254", [false, false, false, true]),
    ] {
        let reached = addresses.map(|address| check(rule, &[], address).is_ok());
        assert_eq!(reached, expected, "{rule}");
    }
}

#[test]
fn only_a_rule_for_the_address_reaches_the_hosts_own() {
    for own in ["192.0.2.1", "::ffff:192.0.2.1"] {
        let mut destination = destination(&["a.example.org"], own, 443);
        destination.address = Some(Address::new(ip(own), true));
        let reaches = |rule| rules(&[rule], &[]).check_connection(&destination).is_ok();
        for rule in ["*", "*.example.org", "a.example.org", "0.0.0.0/0"] {
            assert!(!reaches(rule), "{rule}");
        }
        assert!(reaches("192.0.2.1") && reaches("192.0.2.0/24"));
    }
}

#[test]
fn no_range_reaches_a_metadata_address_in_another_spelling() {
    for address in spellings(Ipv4Addr::new(169, 254, 169, 254)) {
        assert_eq!(class_of(&address), Metadata, "{address}");
    }
}

/// Picks an address from one of the IPv4 ranges that are not public.
fn restricted_address() -> impl Strategy<Value = Ipv4Addr> {
    let restricted = ranges().filter_map(|(range, class)| match range {
        IpNet::V4(range) if class != Public => Some(range),
        _ => None,
    });
    (
        prop::sample::select(Vec::from_iter(restricted)),
        any::<u32>(),
    )
        .prop_map(|(range, bits)| range.network() | (range.hostmask() & Ipv4Addr::from(bits)))
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_wildcard_reaches_no_restricted_address(address in restricted_address()) {
        for spelling in spellings(address) {
            for rule in ["*:*", "*.example.org:*"] {
                prop_assert_eq!(check(rule, &[], &spelling), Err(DenialReason::RestrictedAddress), "{}", spelling);
            }
        }
    }

    #[test]
    fn a_denial_covers_every_spelling_of_a_public_address(last: u8) {
        let spellings = spellings(Ipv4Addr::new(203, 0, 113, last));
        for spelling in &spellings[..6] {
            prop_assert_eq!(check("*", &[], spelling), Ok(()), "{}", spelling);
        }
        for spelling in &spellings {
            for denial in ["203.0.113.0/24", "::ffff:203.0.113.0/120"] {
                prop_assert_eq!(check("*", &[denial], spelling), Err(DenialReason::DeniedByRule), "{}", spelling);
            }
        }
    }
}
