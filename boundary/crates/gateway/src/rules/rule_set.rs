//! Holds the rules of one kind, which are either all allowances or all denials.

use std::collections::BTreeMap;

use super::Rule;
use super::ports::Ports;
use super::rule::HostPattern;

/// Rules for the same hosts are merged into one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RuleSet(BTreeMap<HostPattern, Ports>);

impl RuleSet {
    pub(super) fn add(&mut self, rule: &Rule, default_ports: &Ports) {
        let ports = rule.ports.as_ref().unwrap_or(default_ports);
        self.0.entry(rule.hosts.clone()).or_default().add(ports);
    }

    /// Takes away the rule's ports, or all if it names none. Returns whether there were any.
    pub(super) fn remove(&mut self, rule: &Rule) -> bool {
        let Some(ports) = self.0.get_mut(&rule.hosts) else {
            return false;
        };
        let before = ports.clone();
        ports.remove(rule.ports.as_ref().unwrap_or(&Ports::all()));
        let has_changed = *ports != before;
        if ports.is_empty() {
            self.0.remove(&rule.hosts);
        }
        has_changed
    }

    /// Returns the ports of all the rules whose hosts pass the test.
    pub(super) fn ports_where(&self, matches: impl Fn(&HostPattern) -> bool) -> Ports {
        let matching = self.0.iter().filter(|(hosts, _)| matches(hosts));
        Ports::union(matching.map(|(_, ports)| ports))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn list(&self) -> Vec<Rule> {
        let to_rule = |(hosts, ports): (&HostPattern, &Ports)| Rule {
            hosts: hosts.clone(),
            ports: Some(ports.clone()),
        };
        self.0.iter().map(to_rule).collect()
    }
}
