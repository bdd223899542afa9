//! Tests single decisions on lookups and connections.

use boundary_report::DenialReason::{self, DeniedByRule, NotAllowed, RestrictedAddress};

use super::rules;
use crate::rules::{Address, Rules};
use crate::testing::{destination, ip, name};

/// Returns the name under which a connection to a public address is allowed.
fn connect(rules: &Rules, names: &[&str], port: u16) -> Result<String, DenialReason> {
    let destination = destination(names, "192.0.2.1", port);
    let name = rules.check_connection(&destination)?;
    Ok(name.map(ToString::to_string).unwrap_or_default())
}

#[test]
fn with_no_rule_nothing_is_reachable() {
    let none = Rules::default();
    assert_eq!(none.check_lookup(&name("example.org")), Err(NotAllowed));
    assert_eq!(connect(&none, &[], 443), Err(NotAllowed));
}

#[test]
fn a_wildcard_matches_whole_labels_below_its_suffix() {
    let rules = rules(&["*.example.org"], &[]);
    for below in ["a.example.org", "a.b.example.org", "A.Example.ORG."] {
        assert_eq!(rules.check_lookup(&name(below)), Ok(()), "{below}");
    }
    for other in ["example.org", "badexample.org", "a.example.org.example.com"] {
        assert_eq!(rules.check_lookup(&name(other)), Err(NotAllowed), "{other}");
    }
}

#[test]
fn by_default_an_allowance_covers_the_web_and_a_denial_all_ports() {
    let rules = rules(&["a.example", "b.example:*"], &["b.example"]);
    for port in [1, 22, 80, 443, 8080, 65535] {
        let is_web = port == 80 || port == 443;
        assert_eq!(connect(&rules, &["a.example"], port).is_ok(), is_web);
        assert_eq!(connect(&rules, &["b.example"], port), Err(DeniedByRule));
    }
}

#[test]
fn a_name_does_not_open_its_bare_address() {
    assert_eq!(
        connect(&rules(&["a.example"], &[]), &[], 443),
        Err(NotAllowed)
    );
    assert_eq!(connect(&rules(&["*"], &[]), &[], 443), Ok(String::new()));
}

#[test]
fn a_name_is_looked_up_only_while_one_of_its_ports_is_left() {
    let look_up = |allowed, denied| rules(&[allowed], &[denied]).check_lookup(&name("a.example"));
    assert_eq!(look_up("a.example", "*:80"), Ok(()));
    assert_eq!(look_up("a.example", "*:80,443"), Err(DeniedByRule));
    assert_eq!(look_up("0.0.0.0/0", "b.example"), Err(NotAllowed));
}

#[test]
fn an_alias_may_be_any_name_that_is_not_denied() {
    let rules = rules(&["a.example"], &["b.example"]);
    let check = |target| rules.check_alias(&name("a.example"), &name(target));
    assert_eq!(check("cdn.example"), Ok(()));
    assert_eq!(check("b.example"), Err(DeniedByRule));
}

#[test]
fn an_answer_is_withheld_if_its_address_is_out_of_reach() {
    let rules = rules(&["*"], &["198.51.100.0/24"]);
    let check =
        |address| rules.check_answer(&name("a.example"), Some(Address::new(ip(address), false)));
    assert_eq!(check("192.0.2.1"), Ok(()));
    assert_eq!(check("198.51.100.1"), Err(DeniedByRule));
    assert_eq!(check("10.0.0.1"), Err(RestrictedAddress));
}

#[test]
fn a_wildcard_leaves_no_private_name_to_the_proxy() {
    let any = rules(&["*"], &[]);
    assert_eq!(any.check_answer(&name("example.org"), None), Ok(()));
    for private in ["wiki", "db.internal", "printer.local", "a.home.arpa"] {
        assert_eq!(
            any.check_answer(&name(private), None),
            Err(RestrictedAddress)
        );
        assert_eq!(
            rules(&[private], &[]).check_answer(&name(private), None),
            Ok(())
        );
    }
}

#[test]
fn a_denied_neighbour_closes_a_shared_address_except_on_the_web() {
    let rules = rules(&["*:*"], &["b.example"]);
    let names = ["b.example", "a.example"];
    assert_eq!(connect(&rules, &names, 443), Ok("a.example".into()));
    assert_eq!(connect(&rules, &names, 22), Err(DeniedByRule));
}

#[test]
fn a_connection_is_inspected_only_if_a_name_could_change_the_decision() {
    let is_inspected = |allowed, denied, port| {
        rules(&[allowed], denied).depends_on_server_name(&destination(
            &["a.example"],
            "192.0.2.1",
            port,
        ))
    };
    assert!(is_inspected("a.example", &[], 80));
    assert!(is_inspected("*", &["*.b.example"], 443));
    assert!(!is_inspected("*", &[], 443));
    assert!(!is_inspected("192.0.2.1", &["b.example:22"], 443));
    assert!(!is_inspected("a.example:22", &[], 22));
}

#[test]
fn revoking_takes_the_ports_that_it_names_from_the_same_hosts() {
    let mut rules = rules(&["*.example.org:20-30"], &[]);
    let mut revoke = |rule: &str| rules.revoke(&rule.parse().unwrap());
    assert!(!revoke("a.example.org") && !revoke("*.example.org:80"));
    assert!(revoke("*.example.org:22"));
    assert_eq!(
        rules.allowances()[0].to_string(),
        "*.example.org:20-21,23-30"
    );
}
