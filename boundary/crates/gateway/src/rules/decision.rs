//! Answers whether a name may be looked up, and whether a connection may be made.

use boundary_report::DenialReason;

use super::ports::Ports;
use super::rule::{HostPattern, is_one_address};
use super::rule_set::RuleSet;
use super::{Address, AddressClass, HostName, Rule};

/// All the rules of one sandbox. With none, nothing is reachable.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rules {
    allowed: RuleSet,
    denied: RuleSet,
}

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Destination {
    /// The names under which the sandbox was given this address, the latest first.
    pub(crate) names: Vec<HostName>,
    /// This is `None` if only the host's proxy can look up the name.
    pub(crate) address: Option<Address>,
    pub(crate) port: u16,
}

impl Destination {
    /// Returns how the evidence names it.
    pub(crate) fn host(&self) -> String {
        match (self.names.first(), self.address) {
            (Some(name), _) => name.to_string(),
            (None, Some(address)) => address.ip.to_string(),
            (None, None) => String::new(),
        }
    }

    pub(crate) fn with_name(&self, name: Option<HostName>) -> Self {
        Self {
            names: Vec::from_iter(name),
            ..*self
        }
    }

    /// Returns the bare address, and then each of its names alone.
    pub(crate) fn each_possible_host(&self) -> Vec<Self> {
        let mut hosts = vec![self.with_name(None)];
        for name in &self.names {
            hosts.push(self.with_name(Some(name.clone())));
        }
        hosts
    }

    pub(crate) fn is_web(&self) -> bool {
        Ports::web().contains(self.port)
    }
}

impl Rules {
    pub(crate) fn allow(&mut self, rule: &Rule) {
        self.allowed.add(rule, &Ports::web());
    }

    pub(crate) fn deny(&mut self, rule: &Rule) {
        self.denied.add(rule, &Ports::all());
    }

    /// Takes back an allowance, and returns whether there was one.
    pub(crate) fn revoke(&mut self, rule: &Rule) -> bool {
        self.allowed.remove(rule)
    }

    /// Takes back a denial, and returns whether there was one.
    pub(crate) fn undeny(&mut self, rule: &Rule) -> bool {
        self.denied.remove(rule)
    }

    pub(crate) fn allowances(&self) -> Vec<Rule> {
        self.allowed.list()
    }

    pub(crate) fn denials(&self) -> Vec<Rule> {
        self.denied.list()
    }

    pub(crate) fn len(&self) -> usize {
        self.allowed.len() + self.denied.len()
    }

    /// A name may be looked up if it is allowed on some port.
    pub(crate) fn check_lookup(&self, name: &HostName) -> Result<(), DenialReason> {
        let allowed = self.allowed.ports_where(|hosts| hosts.has_name(name));
        if allowed.is_empty() {
            return Err(DenialReason::NotAllowed);
        }
        check_any_port_is_left(allowed, &self.denied_ports(Some(name), None))
    }

    /// Fails if the name is denied on every port, whether or not it is allowed.
    pub(crate) fn check_not_denied(&self, name: &HostName) -> Result<(), DenialReason> {
        check_any_port_is_left(Ports::all(), &self.denied_ports(Some(name), None))
    }

    /// An allowed name may be an alias of any name that is not denied, as a site on a CDN is.
    pub(crate) fn check_alias(
        &self,
        name: &HostName,
        target: &HostName,
    ) -> Result<(), DenialReason> {
        let allowed = self.allowed.ports_where(|hosts| hosts.has_name(name));
        check_any_port_is_left(allowed, &self.denied_ports(Some(target), None))
    }

    /// The sandbox may learn an address of an allowed name if it could reach it on some port.
    pub(crate) fn check_answer(
        &self,
        name: &HostName,
        address: Option<Address>,
    ) -> Result<(), DenialReason> {
        let allowed = self.allowed_ports(Some(name), address);
        if allowed.is_empty() {
            return Err(DenialReason::RestrictedAddress);
        }
        check_any_port_is_left(allowed, &self.denied_ports(Some(name), address))
    }

    /// Returns the name under which the connection is allowed, or `None` if it has no name.
    pub(crate) fn check_connection<'a>(
        &self,
        destination: &'a Destination,
    ) -> Result<Option<&'a HostName>, DenialReason> {
        let mut allowed_name = None;
        let mut first_refusal = None;
        for name in &destination.names {
            match self.check_port(Some(name), destination) {
                Ok(()) => allowed_name = allowed_name.or(Some(name)),
                // Only on the web's ports can we see which of the address's names is meant.
                Err(DenialReason::DeniedByRule) if !destination.is_web() => {
                    return Err(DenialReason::DeniedByRule);
                }
                Err(reason) => first_refusal = first_refusal.or(Some(reason)),
            }
        }
        match (allowed_name, first_refusal) {
            (Some(name), _) => Ok(Some(name)),
            (None, Some(reason)) => Err(reason),
            (None, None) => self.check_port(None, destination).map(|()| None),
        }
    }

    /// Returns whether the host that the connection names in HTTP or TLS could change the decision.
    pub(crate) fn depends_on_server_name(&self, destination: &Destination) -> bool {
        let denied_by_name = self
            .denied
            .ports_where(|hosts| matches!(hosts, HostPattern::Name(_) | HostPattern::Below(_)));
        destination.is_web()
            && (denied_by_name.contains(destination.port)
                || self.check_port(None, destination).is_err())
    }

    fn check_port(
        &self,
        name: Option<&HostName>,
        &Destination { address, port, .. }: &Destination,
    ) -> Result<(), DenialReason> {
        if self.denied_ports(name, address).contains(port) {
            return Err(DenialReason::DeniedByRule);
        }
        if self.allowed_ports(name, address).contains(port) {
            return Ok(());
        }
        let regardless_of_class = self.allowed.ports_where(|hosts| hosts.has(name, address));
        if regardless_of_class.contains(port) {
            return Err(DenialReason::RestrictedAddress);
        }
        Err(DenialReason::NotAllowed)
    }

    fn allowed_ports(&self, name: Option<&HostName>, address: Option<Address>) -> Ports {
        let class = match (address, name) {
            (Some(address), _) => address.class,
            (None, Some(name)) => AddressClass::of_name(name),
            (None, None) => return Ports::default(),
        };
        self.allowed
            .ports_where(|hosts| hosts.has(name, address) && class <= hosts.reach())
    }

    fn denied_ports(&self, name: Option<&HostName>, address: Option<Address>) -> Ports {
        let embedded = address.and_then(|address| address.embedded_ipv4());
        self.denied.ports_where(|hosts| match (hosts, embedded) {
            (HostPattern::Range(range), Some(ip)) if range.contains(&ip) => true,
            _ => hosts.has(name, address),
        })
    }
}

fn check_any_port_is_left(mut allowed: Ports, denied: &Ports) -> Result<(), DenialReason> {
    allowed.remove(denied);
    if allowed.is_empty() {
        return Err(DenialReason::DeniedByRule);
    }
    Ok(())
}

impl HostPattern {
    fn has_name(&self, name: &HostName) -> bool {
        self.has(Some(name), None)
    }

    fn has(&self, name: Option<&HostName>, address: Option<Address>) -> bool {
        match self {
            Self::Name(own) => name == Some(own),
            Self::Below(suffix) => name.is_some_and(|name| name.is_below(suffix.as_str())),
            Self::Range(range) => address.is_some_and(|address| range.contains(&address.ip)),
            Self::Any => true,
        }
    }

    /// Returns the highest class of address that an allowance of these hosts reaches.
    fn reach(&self) -> AddressClass {
        match self {
            Self::Any | Self::Below(_) => AddressClass::Public,
            Self::Name(_) => AddressClass::Private,
            Self::Range(range) if range.prefix_len() == 0 => AddressClass::Private,
            Self::Range(range) if is_one_address(range) => AddressClass::Metadata,
            Self::Range(_) => AddressClass::Local,
        }
    }
}
