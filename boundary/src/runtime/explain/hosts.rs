//! Turns the refusals of a filtered network into denials.

use std::net::{IpAddr, SocketAddr};

use boundary_gateway::Rule;
use boundary_report::{Denial, DenialKind, DenialReason, DeniedTraffic, NetworkReport, Report};

use super::flags::quote;

/// A rule that names no port allows these.
const DEFAULT_PORTS: [u16; 2] = [80, 443];

/// Returns what the gateway has refused since it had the counts `before`.
pub(super) fn denials_since(before: &NetworkReport, now: &NetworkReport) -> Vec<Denial> {
    let mut denials = Vec::new();
    for traffic in &now.denied {
        let mut denial = denial_of(traffic);
        for earlier in &before.denied {
            if (&earlier.host, earlier.port, earlier.reason)
                == (&traffic.host, traffic.port, traffic.reason)
            {
                denial.count = denial.count.saturating_sub(earlier.count);
            }
        }
        if denial.count > 0 {
            denials.push(denial);
        }
    }
    denials
}

/// Gives a live boundary's report the gateway's own counts. Commands that ran at the same time
/// have each counted the other's refusals too.
pub(crate) fn replace_host_denials(report: &mut Report) {
    let Some(network) = &report.network else {
        return;
    };
    let exact = denials_since(&NetworkReport::default(), network);
    report
        .denied
        .retain(|denial| exact.iter().all(|host| host.target != denial.target));
    report.add_denials(exact);
}

fn denial_of(traffic: &DeniedTraffic) -> Denial {
    let address = traffic.host.parse::<IpAddr>().ok();
    let target = match (address, traffic.port) {
        (Some(address), Some(port)) => SocketAddr::new(address, port).to_string(),
        (None, Some(port)) if !DEFAULT_PORTS.contains(&port) => format!("{}:{port}", traffic.host),
        _ => traffic.host.clone(),
    };
    let would_be_allowed = match traffic.reason {
        DenialReason::NotAllowed | DenialReason::ServerName => true,
        // An exact name reaches the private addresses that a wildcard does not.
        DenialReason::RestrictedAddress => true,
        _ => false,
    };
    let mut denial = Denial::new(DenialKind::Host, &target, None);
    denial.count = traffic.count;
    denial.credentials = is_metadata_service(&traffic.host, address);
    // The command chose the name, and must not be able to have a wildcard suggested.
    let is_one_host = !target.contains(['*', '/', ',']) && target.parse::<Rule>().is_ok();
    if would_be_allowed && is_one_host && !denial.credentials {
        denial.allow = Some(format!("--allow-host {}", quote(target.as_ref())));
    }
    denial
}

/// A cloud's metadata service hands out the machine's credentials.
fn is_metadata_service(host: &str, address: Option<IpAddr>) -> bool {
    match address {
        Some(IpAddr::V4(address)) => address.is_link_local() || host == "100.100.100.200",
        Some(IpAddr::V6(address)) => {
            address.is_unicast_link_local() || host.starts_with("fd00:ec2:")
        }
        None => host == "metadata" || host.starts_with("metadata.google."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_one_host_and_port_are_suggested() {
        use DenialReason::{DeniedByRule, NotAllowed, NotTcp};
        for (host, port, reason, expected) in [
            (
                "example.org",
                None,
                NotAllowed,
                Some("--allow-host example.org"),
            ),
            (
                "example.org",
                Some(443),
                NotAllowed,
                Some("--allow-host example.org"),
            ),
            (
                "example.org",
                Some(22),
                NotAllowed,
                Some("--allow-host example.org:22"),
            ),
            (
                "2001:db8::7",
                Some(22),
                NotAllowed,
                Some("--allow-host '[2001:db8::7]:22'"),
            ),
            ("*.example.org", None, NotAllowed, None),
            ("example.org", None, DeniedByRule, None),
            ("192.0.2.7", Some(123), NotTcp, None),
            ("169.254.169.254", Some(80), NotAllowed, None),
        ] {
            let mut traffic = DeniedTraffic::default();
            (traffic.host, traffic.port, traffic.reason) = (host.into(), port, reason);
            assert_eq!(denial_of(&traffic).allow.as_deref(), expected, "{host}");
        }
    }
}
