//! Turns the refusals of a filtered network into denials.

use std::net::{IpAddr, SocketAddr};

use boundary_gateway::Rule;
use boundary_report::{Denial, DenialKind, DenialReason, DeniedTraffic, NetworkReport, Report};

use super::flags::quote;

/// A rule that names no port allows these.
const DEFAULT_PORTS: [u16; 2] = [80, 443];

/// Returns what the gateway has refused since it had the counts `before`.
pub(super) fn denials_since(
    before: &NetworkReport,
    now: &NetworkReport,
    command_line: &str,
) -> Vec<Denial> {
    let mut denials = Vec::new();
    for traffic in &now.denied {
        let mut denial = denial_of(traffic, command_line);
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
    let mut exact = denials_since(&NetworkReport::default(), network, "");
    for host in &mut exact {
        // The command's own flag may have a port from its command line.
        if let Some(denial) = report.denied.iter().find(|it| it.target == host.target) {
            host.allow = denial.allow.clone();
        }
    }
    report
        .denied
        .retain(|denial| exact.iter().all(|host| host.target != denial.target));
    report.add_denials(exact);
}

fn denial_of(traffic: &DeniedTraffic, command_line: &str) -> Denial {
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
    let mut rule = target;
    // A lookup is refused before any port is tried, so only the command line can tell of one.
    if traffic.port.is_none()
        && let Some(port) = port_beside(&traffic.host, command_line)
        && !DEFAULT_PORTS.contains(&port)
    {
        rule += &format!(":{port}");
    }
    // The command chose the name, and must not be able to have a wildcard suggested.
    let is_one_host = !rule.contains(['*', '/', ',']) && rule.parse::<Rule>().is_ok();
    if would_be_allowed && is_one_host && !denial.credentials {
        denial.allow = Some(format!("--allow-host {}", quote(rule.as_ref())));
    }
    denial
}

/// Finds `HOST:PORT` in a text, alone or as part of a URL.
fn port_beside(host: &str, text: &str) -> Option<u16> {
    let is_separator = |it: char| !it.is_ascii_alphanumeric() && !".-_:".contains(it);
    for word in text.split(is_separator) {
        if let Some((name, port)) = word.split_once(':')
            && name.eq_ignore_ascii_case(host)
            && let Ok(port) = port.parse()
        {
            return Some(port);
        }
    }
    None
}

/// A cloud's metadata service hands out the machine's credentials.
fn is_metadata_service(host: &str, address: Option<IpAddr>) -> bool {
    match address.map(|address| address.to_canonical()) {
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
            (
                "example.net",
                None,
                NotAllowed,
                Some("--allow-host example.net:8080"),
            ),
            ("::ffff:169.254.169.254", Some(80), NotAllowed, None),
            ("*.example.org", None, NotAllowed, None),
            ("example.org", None, DeniedByRule, None),
            ("192.0.2.7", Some(123), NotTcp, None),
            ("169.254.169.254", Some(80), NotAllowed, None),
        ] {
            let mut traffic = DeniedTraffic::default();
            (traffic.host, traffic.port, traffic.reason) = (host.into(), port, reason);
            let denial = denial_of(&traffic, "get http://example.net:8080/ www.example.org:81");
            assert_eq!(denial.allow.as_deref(), expected, "{host}");
        }
    }
}
