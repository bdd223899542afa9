//! Implements `boundary net`, which shows and changes the network of a live boundary.

use boundary_gateway::{Changes, HostPort, NetworkStatus, Publish, Rule};
use boundary_report::Exit;
use clap::Args;

use super::state_options::StateLocation;
use crate::app::output::{Format, json_line, print};
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::spec::network::warn_of_loopback_rules;
use crate::state::network;

#[derive(Args, Debug, PartialEq)]
pub(super) struct Net {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StateLocation,
    #[command(flatten)]
    changes: ChangeOptions,
}

#[derive(Args, Debug, PartialEq)]
#[command(next_help_heading = "Changes (each may be repeated; all are made, or none)")]
struct ChangeOptions {
    /// Allow a name, *.suffix, *, an address or a range [default ports: 80,443]
    #[arg(long, value_name = "HOST[:PORTS]")]
    allow_host: Vec<Rule>,

    /// Take back an allowance, and close its connections [default ports: all]
    #[arg(long, value_name = "HOST[:PORTS]")]
    revoke: Vec<Rule>,

    /// Deny this, whatever is allowed, and close its connections [default ports: all]
    #[arg(long, value_name = "HOST[:PORTS]")]
    deny_host: Vec<Rule>,

    /// Take back a denial [default ports: all]
    #[arg(long, value_name = "HOST[:PORTS]")]
    undeny: Vec<Rule>,

    /// Make a port of the sandbox reachable on the host [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "[[ADDRESS:]HOSTPORT:]PORT")]
    publish: Vec<Publish>,

    /// Close a published port, and its connections
    #[arg(long, value_name = "[[ADDRESS:]HOSTPORT:]PORT")]
    unpublish: Vec<Publish>,

    /// Make a port of the host's loopback appear on the sandbox's
    #[arg(long, value_name = "[PORT:]HOSTPORT")]
    host_port: Vec<HostPort>,

    /// Close a port of the host, and its connections
    #[arg(long, value_name = "[PORT:]HOSTPORT")]
    revoke_host_port: Vec<HostPort>,
}

impl Net {
    pub(super) fn execute(self, caller: &Caller) -> Result<Exit> {
        caller.signals.restore();
        let options = self.changes;
        let changes = Changes {
            allow_host: options.allow_host,
            deny_host: options.deny_host,
            publish: options.publish,
            host_port: options.host_port,
            revoke: options.revoke,
            undeny: options.undeny,
            unpublish: options.unpublish,
            revoke_host_port: options.revoke_host_port,
        };
        let status = network::change(&self.location.open()?, &changes)?;
        warn_of_loopback_rules(&changes);
        match Format::from_json_flag(self.json) {
            Format::Json => print(json_line(&status), caller),
            Format::Text => print(describe(&status), caller),
        }
    }
}

/// Writes a line for each rule, port and count, under a heading for each kind.
fn describe(status: &NetworkStatus) -> String {
    let mut ports = Vec::new();
    for published in &status.published {
        ports.push(format!(
            "{} on the host leads to port {}",
            published.host_address(),
            published.port
        ));
    }
    for forwarded in &status.host_ports {
        ports.push(format!(
            "port {} leads to the host's port {}",
            forwarded.port, forwarded.host_port
        ));
    }
    let mut reached = Vec::new();
    for entry in &status.traffic.allowed {
        reached.push(format!(
            "{} port {}  connections: {}, bytes sent: {}, bytes received: {}",
            entry.host, entry.port, entry.connections, entry.bytes_sent, entry.bytes_received
        ));
    }
    add_unlisted(&mut reached, status.traffic.unlisted_connections);
    let mut refused = Vec::new();
    for entry in &status.traffic.denied {
        let port = entry
            .port
            .map(|port| format!(" port {port}"))
            .unwrap_or_default();
        refused.push(format!(
            "{}{port}  {}x: {}",
            entry.host, entry.count, entry.reason
        ));
    }
    add_unlisted(&mut refused, status.traffic.unlisted_denials);

    let mut text = format!("open connections: {}\n", status.open_connections);
    if status.allow_host.is_empty() {
        text += "allowed: no host\n";
    }
    for (heading, lines) in [
        ("allowed", &status.allow_host),
        ("denied", &status.deny_host),
        ("ports", &ports),
        ("reached", &reached),
        ("refused", &refused),
    ] {
        if !lines.is_empty() {
            text += &format!("{heading}:\n  {}\n", lines.join("\n  "));
        }
    }
    text
}

fn add_unlisted(lines: &mut Vec<String>, count: u64) {
    if count > 0 {
        lines.push(format!("and {count} more"));
    }
}
