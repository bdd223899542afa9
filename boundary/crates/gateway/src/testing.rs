//! What the unit tests share.

use std::net::IpAddr;

use proptest::test_runner::{Config, RngSeed};

use crate::rules::{Address, Destination, HostName};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn name(text: &str) -> HostName {
    text.parse().unwrap()
}

pub(crate) fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// An empty `address` stands for one that only a proxy knows.
pub(crate) fn destination(names: &[&str], address: &str, port: u16) -> Destination {
    Destination {
        names: names.iter().copied().map(name).collect(),
        address: (!address.is_empty()).then(|| Address::new(ip(address), false)),
        port,
    }
}
