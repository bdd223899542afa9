//! Turns the options of the filtered network into what its gateway starts with.

use boundary_gateway::{Changes, Proxies, Publish};
use boundary_report::SandboxMode;
use boundary_supervisor::writer::print_line;

use super::sandbox_policy::{Net, SandboxPolicy};
use crate::error::{Error, Result, refuse};

/// The settings of a filtered network.
#[derive(Default)]
pub(crate) struct NetworkSpec {
    pub(crate) changes: Changes,
    pub(crate) proxies: Proxies,
    /// The published ports are printed, because nothing else would tell which ones were free.
    pub(crate) announces_ports: bool,
    /// Only `--explain` has asked for this network.
    pub(crate) is_implied: bool,
}

impl SandboxPolicy {
    /// Returns the settings of the filtered network, or `None` if the sandbox has another.
    pub(crate) fn network_spec(&self) -> Result<Option<NetworkSpec>> {
        if self.network() != Net::Filtered {
            if let Some(flag) = self.first_network_flag() {
                refuse!(
                    "{flag} needs the filtered network; leave out --net, or make it `filtered` (in \
                     a policy, the key `net`)"
                );
            }
            return Ok(None);
        }
        let proxies = Proxies::from_variables(|name| std::env::var(name).ok())
            .map_err(|error| Error::Refused(error.to_string()))?;
        Ok(Some(NetworkSpec {
            changes: Changes {
                allow_host: self.allow_host.clone(),
                deny_host: self.deny_host.clone(),
                publish: self.publish.clone(),
                host_port: self.host_port.clone(),
                ..Changes::default()
            },
            proxies,
            announces_ports: self.publish.iter().any(Publish::takes_free_port),
            is_implied: false,
        }))
    }

    /// Gives a sandbox whose network was not chosen a filtered one that allows nothing. Only a
    /// gateway hears the names that a command looks up.
    pub(crate) fn imply_filtered_network(&mut self) -> Option<NetworkSpec> {
        // A best-effort sandbox must start even where there can be no gateway. A strict one
        // would refuse to start where the filtered network cannot have its overlay of `/etc`.
        if self.net.is_some() || self.mode() != SandboxMode::Default {
            return None;
        }
        self.net = Some(Net::Filtered);
        Some(NetworkSpec {
            is_implied: true,
            ..NetworkSpec::default()
        })
    }
}

/// Warns of each allowance that seems meant for a server on the host's loopback.
pub(crate) fn warn_of_loopback_rules(changes: &Changes) {
    for rule in changes.allow_host.iter().filter(|rule| rule.is_loopback()) {
        print_line(format_args!(
            "warning: --allow-host {rule}: in the sandbox, that address is the sandbox's own; to \
             reach a port of the host there, use --host-port PORT"
        ));
    }
}
