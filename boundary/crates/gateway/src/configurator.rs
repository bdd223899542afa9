//! Applies changes to the rules and the ports, at the start and while the boundary is live.

use std::rc::Rc;

use boundary_report::event::LogEvent;
use boundary_sys::error::{Step, StepError};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::connections::AllowedBy;
use crate::forwarding::{listen_in_sandbox, listen_on_host, serve_host_port, serve_published};
use crate::gateway::Gateway;
use crate::port_map::{HostPort, Publish};
use crate::rules::{Rule, Rules};
use crate::settings::{Changes, ForwardedHostPort, NetworkStatus, PublishedPort};

const MAX_RULES: usize = 4096;
/// The limit on published ports, and on host ports.
const MAX_PORTS: usize = 256;

/// The tasks that accept a port's connections. Dropping them closes the port.
type Listeners = JoinSet<()>;

pub(crate) struct Configurator {
    gateway: Rc<Gateway>,
    published: Vec<(PublishedPort, Listeners)>,
    host_ports: Vec<(HostPort, Listeners)>,
}

impl Configurator {
    pub(crate) fn new(gateway: Rc<Gateway>) -> Self {
        Self {
            gateway,
            published: Vec::new(),
            host_ports: Vec::new(),
        }
    }

    /// Makes all the changes or none. It returns once what is no longer allowed has been closed.
    pub(crate) async fn apply(&mut self, changes: &Changes) -> Result<(), StepError> {
        let rules = changed_rules(&self.gateway.rules.borrow(), changes)?;
        self.check_port_changes(changes)?;
        let new_published = self.open_published(changes)?;
        let new_host_ports = self.open_host_ports(changes)?;

        // Nothing below can fail.
        *self.gateway.rules.borrow_mut() = rules;
        let is_unpublished =
            |(port, _): &mut (PublishedPort, _)| is_listed(port, &changes.unpublish);
        for (_, mut listeners) in self.published.extract_if(.., is_unpublished) {
            listeners.shutdown().await;
        }
        let is_revoked = |(ports, _): &mut (HostPort, _)| changes.revoke_host_port.contains(ports);
        for (_, mut listeners) in self.host_ports.extract_if(.., is_revoked) {
            listeners.shutdown().await;
        }
        self.gateway
            .connections
            .close_where(|allowed_by| !self.permits(allowed_by))
            .await;
        for (port, listener) in new_published {
            self.publish(port, listener);
        }
        for (ports, listeners) in new_host_ports {
            let mut tasks = Listeners::new();
            for listener in listeners {
                tasks.spawn_local(serve_host_port(Rc::clone(&self.gateway), listener, ports));
            }
            self.host_ports.push((ports, tasks));
        }
        Ok(())
    }

    /// Taking away what is not there is an error, because a misspelling would leave it open.
    fn check_port_changes(&self, changes: &Changes) -> Result<(), StepError> {
        for publish in &changes.unpublish {
            if !self
                .published
                .iter()
                .any(|(port, _)| is_listed(port, &[*publish]))
            {
                let reason = "it is not published; `boundary net` lists those that are";
                return Err(StepError::because(format!("unpublish {publish}"), reason));
            }
        }
        for ports in &changes.revoke_host_port {
            if !self.host_ports.iter().any(|(own, _)| own == ports) {
                let reason = "there is no such host port; `boundary net` lists them";
                return Err(StepError::because(format!("revoke {ports}"), reason));
            }
        }
        if self.published.len() + changes.publish.len() > MAX_PORTS
            || self.host_ports.len() + changes.host_port.len() > MAX_PORTS
        {
            let reason =
                format!("the limit is {MAX_PORTS} published ports, and as many host ports");
            return Err(StepError::because("open that many ports", reason));
        }
        Ok(())
    }

    /// Opens the ports that are not published yet, so that repeating a request is harmless.
    fn open_published(
        &self,
        changes: &Changes,
    ) -> Result<Vec<(PublishedPort, TcpListener)>, StepError> {
        let mut present = self.published_ports();
        present.retain(|port| !is_listed(port, &changes.unpublish));
        let mut opened = Vec::new();
        for &publish in &changes.publish {
            let is_same = |port: &PublishedPort| {
                port.address == publish.host_address().ip() && is_listed(port, &[publish])
            };
            if present.iter().any(is_same) {
                continue;
            }
            let listener = listen_on_host(publish)?;
            let bound = listener.local_addr().step("find the published port")?;
            let port = PublishedPort {
                address: bound.ip(),
                host_port: bound.port(),
                port: publish.port,
            };
            present.push(port);
            opened.push((port, listener));
        }
        Ok(opened)
    }

    fn open_host_ports(
        &self,
        changes: &Changes,
    ) -> Result<Vec<(HostPort, Vec<TcpListener>)>, StepError> {
        let mut present: Vec<_> = self.host_ports.iter().map(|(ports, _)| *ports).collect();
        present.retain(|ports| !changes.revoke_host_port.contains(ports));
        let mut opened = Vec::new();
        for &ports in &changes.host_port {
            if !present.contains(&ports) {
                opened.push((ports, listen_in_sandbox(&self.gateway, ports.port)?));
                present.push(ports);
            }
        }
        Ok(opened)
    }

    fn publish(&mut self, port: PublishedPort, listener: TcpListener) {
        let gateway = Rc::clone(&self.gateway);
        gateway
            .ledger
            .borrow_mut()
            .event_log
            .record(LogEvent::PortPublished {
                address: port.address,
                host_port: port.host_port,
                port: port.port,
            });
        let mut tasks = Listeners::new();
        tasks.spawn_local(serve_published(
            gateway,
            listener,
            port.host_address(),
            port.port,
        ));
        self.published.push((port, tasks));
    }

    fn permits(&self, allowed_by: &AllowedBy) -> bool {
        let rules = self.gateway.rules.borrow();
        let is_allowed = |destination| rules.check_connection(destination).is_ok();
        match allowed_by {
            AllowedBy::Rules(destination) => is_allowed(destination),
            AllowedBy::AllOf(destinations) => destinations.iter().all(is_allowed),
            AllowedBy::Published(address) => self
                .published
                .iter()
                .any(|(port, _)| port.host_address() == *address),
            AllowedBy::HostPort(port) => {
                self.host_ports.iter().any(|(ports, _)| ports.port == *port)
            }
        }
    }

    pub(crate) fn published_ports(&self) -> Vec<PublishedPort> {
        self.published.iter().map(|(port, _)| *port).collect()
    }

    pub(crate) fn status(&self) -> NetworkStatus {
        let rules = self.gateway.rules.borrow();
        let mut host_ports = Vec::new();
        for &(HostPort { port, host_port }, _) in &self.host_ports {
            host_ports.push(ForwardedHostPort { port, host_port });
        }
        NetworkStatus {
            version: 1,
            allow_host: rules.allowances().iter().map(Rule::to_string).collect(),
            deny_host: rules.denials().iter().map(Rule::to_string).collect(),
            published: self.published_ports(),
            host_ports,
            open_connections: self.gateway.connections.len(),
            traffic: self.gateway.ledger.borrow().report().clone(),
        }
    }
}

fn is_listed(port: &PublishedPort, list: &[Publish]) -> bool {
    list.iter()
        .any(|publish| publish.describes(port.host_address(), port.port))
}

fn changed_rules(rules: &Rules, changes: &Changes) -> Result<Rules, StepError> {
    let mut rules = rules.clone();
    for rule in &changes.revoke {
        if !rules.revoke(rule) {
            let reason = "no allowance is written like that; `boundary net` lists them, and \
                          --deny-host blocks a part of one";
            return Err(StepError::because(format!("revoke {rule}"), reason));
        }
    }
    for rule in &changes.undeny {
        if !rules.undeny(rule) {
            let reason = "no denial is written like that; `boundary net` lists them";
            return Err(StepError::because(format!("undeny {rule}"), reason));
        }
    }
    for rule in &changes.allow_host {
        rules.allow(rule);
    }
    for rule in &changes.deny_host {
        rules.deny(rule);
    }
    if rules.len() > MAX_RULES {
        let reason = format!("the limit is {MAX_RULES}; use wildcards or ranges");
        return Err(StepError::because("take that many rules", reason));
    }
    Ok(rules)
}
