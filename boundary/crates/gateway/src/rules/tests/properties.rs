//! Tests what must hold of any set of rules. The hosts and ports are few, so that they often meet.

use boundary_report::DenialReason;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::rules::ports::Ports;
use crate::rules::{Destination, Rule, Rules};
use crate::testing::{destination, seeded};

const NAMES: &[&str] = &[
    "example.org",
    "a.example.org",
    "b.a.example.org",
    "badexample.org",
];
const ADDRESSES: &[&str] = &[
    "192.0.2.1",
    "2001:db8::1",
    "10.0.0.1",
    "127.0.0.1",
    "169.254.169.254",
];
const PATTERNS: &[&str] = &[
    "*",
    "*.org",
    "*.example.org",
    "0.0.0.0/0",
    "::/0",
    "192.0.2.0/24",
    "127.0.0.0/8",
    "::ffff:10.0.0.0/104",
];
const PORTS: &[u16] = &[1, 22, 79, 80, 81, 443, 444, 65534, 65535];

fn port_ranges() -> impl Strategy<Value = Vec<(u16, u16)>> {
    let range = (select(PORTS), select(PORTS)).prop_map(|(a, b)| (a.min(b), a.max(b)));
    vec(range, 1..3)
}

fn written(ranges: &[(u16, u16)]) -> String {
    Vec::from_iter(ranges.iter().map(|(first, last)| format!("{first}-{last}"))).join(",")
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let hosts = select([NAMES, ADDRESSES, PATTERNS].concat());
    (hosts, prop::option::of(port_ranges())).prop_map(|(hosts, ports)| match ports {
        Some(ports) => format!("[{hosts}]:{}", written(&ports)).parse().unwrap(),
        None => hosts.parse().unwrap(),
    })
}

/// Each rule comes with whether it is an allowance.
fn rule_list() -> impl Strategy<Value = Vec<(bool, Rule)>> {
    vec((prop::bool::weighted(0.8), any_rule()), 0..10)
}

fn build(list: &[(bool, Rule)]) -> Rules {
    let mut rules = Rules::default();
    for (is_allowance, rule) in list {
        match is_allowance {
            true => rules.allow(rule),
            false => rules.deny(rule),
        }
    }
    rules
}

fn any_destination() -> impl Strategy<Value = Destination> {
    (
        subsequence(NAMES, 0..3),
        select([ADDRESSES, &[""]].concat()),
        select(PORTS),
    )
        .prop_map(|(names, address, port)| destination(&names, address, port))
}

/// Asks every question that the gateway asks on the way to this destination.
fn permissions(rules: &Rules, destination: &Destination) -> Vec<bool> {
    let mut permissions = vec![rules.check_connection(destination).is_ok()];
    for name in &destination.names {
        permissions.push(rules.check_lookup(name).is_ok());
        permissions.push(rules.check_alias(&destination.names[0], name).is_ok());
        permissions.push(rules.check_answer(name, destination.address).is_ok());
    }
    permissions
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_denial_always_wins(
        list in rule_list(),
        name in select(NAMES),
        address in select(ADDRESSES),
        port in select(PORTS),
    ) {
        for hosts in [name, address, "*.org", "*"] {
            let mut rules = build(&list);
            let rule = format!("[{hosts}]:{port}").parse().unwrap();
            rules.deny(&rule);
            rules.allow(&rule);
            let destination = destination(&[name], address, port);
            prop_assert_eq!(rules.check_connection(&destination), Err(DenialReason::DeniedByRule));
        }
    }

    #[test]
    fn order_does_not_matter(
        (list, shuffled) in rule_list().prop_flat_map(|list| (Just(list.clone()), Just(list).prop_shuffle())),
    ) {
        prop_assert_eq!(build(&list), build(&shuffled));
    }

    #[test]
    fn an_allowance_never_forbids_and_a_denial_never_allows(
        list in rule_list(),
        rule in any_rule(),
        destination in any_destination(),
    ) {
        let [mut narrower, rules, mut wider] = [(); 3].map(|()| build(&list));
        narrower.deny(&rule);
        wider.allow(&rule);
        for (less, more) in [(&narrower, &rules), (&rules, &wider)] {
            let pairs = permissions(less, &destination).into_iter().zip(permissions(more, &destination));
            for (with_less, with_more) in pairs {
                prop_assert!(!with_less || with_more);
            }
        }
    }

    #[test]
    fn revoke_undoes_allow_and_undeny_undoes_deny(mut list in rule_list(), rule in any_rule()) {
        list.retain(|(_, other)| other.hosts != rule.hosts);
        let mut rules = build(&list);
        rules.allow(&rule);
        rules.deny(&rule);
        prop_assert!(rules.revoke(&rule) && rules.undeny(&rule));
        prop_assert!(!rules.revoke(&rule) && !rules.undeny(&rule));
        prop_assert_eq!(rules, build(&list));
    }

    #[test]
    fn the_listed_rules_read_back_as_the_same_rules(list in rule_list()) {
        let rules = build(&list);
        let mut listed = Vec::new();
        for (is_allowance, kind) in [(true, rules.allowances()), (false, rules.denials())] {
            listed.extend(kind.iter().map(|rule| (is_allowance, rule.to_string().parse().unwrap())));
        }
        prop_assert_eq!(build(&listed), rules);
    }

    #[test]
    fn case_and_a_trailing_dot_do_not_matter(
        typed in r"(\*\.)?([a-zA-Z0-9_-]{1,8}\.){0,3}[a-zA-Z]{1,8}",
    ) {
        let rule: Rule = format!("{typed}.").parse().unwrap();
        prop_assert_eq!(rule.to_string(), typed.to_lowercase());
    }

    #[test]
    fn ports_behave_as_a_set(added in port_ranges(), removed in port_ranges()) {
        let mut ports: Ports = written(&added).parse().unwrap();
        ports.remove(&written(&removed).parse().unwrap());
        for port in PORTS.iter().flat_map(|&port| [port - 1, port, port.saturating_add(1)]) {
            let is_in = |ranges: &[(u16, u16)]| ranges.iter().any(|&(first, last)| (first..=last).contains(&port));
            prop_assert_eq!(ports.contains(port), is_in(&added) && !is_in(&removed));
        }
    }
}
