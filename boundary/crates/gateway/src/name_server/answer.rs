//! Decides what the sandbox is told about a name.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use boundary_report::DenialReason;
use hickory_proto::op::{Query, ResponseCode};
use hickory_proto::rr::RecordType::{self, A, AAAA, CAA, CNAME, MX, NS, PTR, SOA, SRV, TXT};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::gateway::Gateway;
use crate::resolver::{Lookup, Records, ResolverSettings, look_up};
use crate::rules::HostName;

/// Other types are answered as having no record. Among them is HTTPS, whose keys would let a client
/// encrypt the server name that we check.
const LOOKED_UP_TYPES: [RecordType; 9] = [A, AAAA, CAA, CNAME, MX, NS, SOA, SRV, TXT];

/// A host behind a proxy often cannot look up outside names, so the wait for that is short.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// Clients take this answer as final, whereas they would repeat a request that was refused.
const DENIED: ResponseCode = ResponseCode::NXDomain;

/// One name to ask about outside.
struct Candidate {
    name: HostName,
    /// The rules allow it as this name. The two differ if a search domain completes the sandbox's.
    allowed_as: HostName,
}

/// Answers a question. Looking outside takes one of the permits in `lookups`.
pub(super) async fn answer(
    gateway: &Gateway,
    query: &Query,
    lookups: &Semaphore,
) -> Result<Records, ResponseCode> {
    let kind = query.query_type;
    // Programs look up addresses for their logs, and do without.
    if kind == PTR {
        return Err(ResponseCode::NXDomain);
    }
    let text = query.name.to_lowercase().to_ascii();
    let deny = |reason| {
        gateway.count_denial(text.trim_end_matches('.'), None, reason);
        DENIED
    };
    let Ok(name) = text.parse::<HostName>() else {
        return Err(deny(DenialReason::NotAllowed));
    };
    if name.is_localhost() {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        return Ok(Records::of_addresses(&loopback, kind));
    }
    let settings = ResolverSettings::read();
    let candidates = allowed_candidates(gateway, &settings, &name).map_err(deny)?;
    if !LOOKED_UP_TYPES.contains(&kind) {
        return Ok(Records::default());
    }

    let _permit = lookups.acquire().await;
    // The state of a lookup is large, and most requests never get this far.
    let search = Box::pin(search(&settings, &candidates, kind));
    let as_asked = candidates.iter().find(|candidate| candidate.name == name);
    let is_proxied = as_asked.is_some() && gateway.proxies.may_carry(&name);
    let found = if is_proxied {
        let result = timeout(PROXIED_LOOKUP_TIMEOUT, search).await;
        result.unwrap_or(Err(ResponseCode::ServFail))
    } else {
        search.await
    };
    match found {
        Ok((candidate, records)) => {
            if candidate.allowed_as != name {
                gateway
                    .address_book
                    .borrow_mut()
                    .add_short_name(&name, &candidate.allowed_as);
            }
            clear_records(gateway, &candidate.allowed_as, records, kind).map_err(deny)
        }
        Err(_) if is_proxied => leave_to_proxy(gateway, &name, kind).map_err(deny),
        Err(code) => Err(code),
    }
}

/// Lists the names that the host would try and the rules allow. The list is never empty.
fn allowed_candidates(
    gateway: &Gateway,
    settings: &ResolverSettings,
    name: &HostName,
) -> Result<Vec<Candidate>, DenialReason> {
    let rules = gateway.rules.borrow();
    let as_asked = rules.check_lookup(name);
    if as_asked == Err(DenialReason::DeniedByRule) {
        return Err(DenialReason::DeniedByRule);
    }
    let mut candidates = Vec::new();
    for full_name in settings.names_to_try(name) {
        let allowed_as = match rules.check_lookup(&full_name) {
            Ok(()) => full_name.clone(),
            Err(DenialReason::NotAllowed) if as_asked.is_ok() => name.clone(),
            Err(_) => continue,
        };
        candidates.push(Candidate {
            name: full_name,
            allowed_as,
        });
    }
    if candidates.is_empty() {
        // The reason tells the user whether an allowance would help.
        rules.check_not_denied(name)?;
        return Err(DenialReason::NotAllowed);
    }
    Ok(candidates)
}

/// Returns the records of the first candidate that exists.
async fn search<'a>(
    settings: &ResolverSettings,
    candidates: &'a [Candidate],
    kind: RecordType,
) -> Result<(&'a Candidate, Records), ResponseCode> {
    let mut code = ResponseCode::NXDomain;
    for candidate in candidates {
        match look_up(settings, &candidate.name, kind).await {
            Lookup::Found(records) => return Ok((candidate, records)),
            Lookup::NoSuchName => {}
            Lookup::Failed => code = ResponseCode::ServFail,
        }
    }
    Err(code)
}

/// Keeps the addresses that the rules let `name` have, and enters them in the address book.
fn clear_records(
    gateway: &Gateway,
    name: &HostName,
    mut records: Records,
    kind: RecordType,
) -> Result<Records, DenialReason> {
    let rules = gateway.rules.borrow();
    // The name may have been revoked while we waited.
    rules.check_lookup(name)?;
    for alias in &records.aliases {
        rules.check_alias(name, alias)?;
    }
    if kind != A && kind != AAAA {
        return Ok(records);
    }
    let mut given = Vec::new();
    let mut refusal = None;
    for ip in records.data.iter().filter_map(|data| data.ip_addr()) {
        match rules.check_answer(name, Some(gateway.host_routes.classify(ip))) {
            Ok(()) => given.push(enter_address(gateway, name, ip.to_canonical())),
            Err(reason) => refusal = Some(reason),
        }
    }
    // The name may have usable addresses of the other IP version, so it is not said to be missing.
    if let Some(reason) = refusal
        && given.is_empty()
    {
        gateway.count_denial(name.as_str(), None, reason);
    }
    records.data = Records::of_addresses(&given, kind).data;
    Ok(records)
}

/// Returns the address that the sandbox is given for this real one. That is a stand-in only where
/// it must be, because some clients distrust such addresses.
fn enter_address(gateway: &Gateway, name: &HostName, real: IpAddr) -> IpAddr {
    let mut book = gateway.address_book.borrow_mut();
    // A proxy is told a name, and we must know which one before the client has sent anything.
    let is_ambiguous = gateway.proxies.may_carry(name)
        && book
            .get(real)
            .is_some_and(|entry| entry.names != [name.clone()]);
    let is_a_stand_in = book
        .get(real)
        .is_some_and(|entry| entry.real_address != Some(real));
    // In the sandbox, an address of the loopback would lead to the sandbox itself.
    if is_ambiguous || is_a_stand_in || real.is_loopback() || real.is_unspecified() {
        return book.add_stand_in(name, Some(real));
    }
    book.add(name, real);
    real
}

/// Answers for a name that only the proxy can look up.
fn leave_to_proxy(
    gateway: &Gateway,
    name: &HostName,
    kind: RecordType,
) -> Result<Records, DenialReason> {
    gateway.rules.borrow().check_answer(name, None)?;
    let stand_in = gateway.address_book.borrow_mut().add_stand_in(name, None);
    Ok(Records::of_addresses(&[stand_in], kind))
}
