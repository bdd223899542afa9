//! Reads a rule that a person typed, and for a common mistake says what to write instead.

use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use super::SyntaxError;
use super::rule::{Rule, parse_rule};

impl FromStr for Rule {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        parse_rule(text).map_err(|error| advice_for(text).unwrap_or(error))
    }
}

/// `text` is not a valid rule. Returns `None` if its mistake is not a common one.
fn advice_for(text: &str) -> Option<SyntaxError> {
    let advisers = [for_url, for_list, for_user, for_path, for_zone];
    let advice = advisers.iter().find_map(|adviser| adviser(text))?;
    Some(SyntaxError::new(advice))
}

fn is_rule(text: &str) -> bool {
    parse_rule(text).is_ok()
}

fn for_url(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?.to_ascii_lowercase();
    let rule = match (parse_rule(&host), &*scheme.to_ascii_lowercase()) {
        (Err(_), _) => "example.org".to_owned(),
        (Ok(rule), _) if rule.ports.is_some() => host,
        (_, "http" | "https" | "ws" | "wss" | "git+https") => host,
        (_, "ssh" | "git+ssh") => format!("{host}:22"),
        _ => format!("{host}:PORT"),
    };
    Some(format!("a rule names a host and not a URL; write {rule}"))
}

fn for_list(text: &str) -> Option<String> {
    let entries = text.split([',', ';', ' ', '\t', '\n']);
    let hosts = entries.filter(|entry| is_rule(entry)).count();
    (hosts > 1).then(|| "a rule names one host; give a rule for each".to_owned())
}

/// Reads the forms of ssh and git, `user@host` and `user@host:path`.
fn for_user(text: &str) -> Option<String> {
    let (_, target) = text.rsplit_once('@')?;
    let rule = match target.rsplit_once(':') {
        Some(_) if is_rule(target) => target.to_owned(),
        Some((host, _path)) => format!("{host}:22"),
        None => format!("{target}:22"),
    };
    is_rule(&rule).then(|| format!("a rule names no user; write {rule}"))
}

fn for_path(text: &str) -> Option<String> {
    let (front, path) = text.split_once('/')?;
    let is_prefix_length = path.starts_with(|first: char| first.is_ascii_digit());
    let is_range = is_prefix_length && front.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    (is_rule(front) && !is_range).then(|| format!("a rule cannot name a path; write {front}"))
}

fn for_zone(text: &str) -> Option<String> {
    let (front, _) = text.split_once('%')?;
    let address: Ipv6Addr = front.trim_start_matches('[').parse().ok()?;
    Some(format!("a rule cannot name an interface; write {address}"))
}
