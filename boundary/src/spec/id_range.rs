//! Finds the ids of the host that this user may give to the users and groups of an image.

use std::ops::Range;
use std::path::Path;

use boundary_image::IdRange;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities, no_new_privs};

use super::user;

pub(crate) const SUBUID: &str = "/etc/subuid";
pub(crate) const SUBGID: &str = "/etc/subgid";
/// `PATH` is not searched, because a sandboxed command may have written to a folder in it.
pub(crate) const NEWUIDMAP: &str = "/usr/bin/newuidmap";
pub(crate) const NEWGIDMAP: &str = "/usr/bin/newgidmap";

/// Root takes its range from here. Neither `useradd` nor systemd hands these ids out, so they are
/// no user's.
const FIRST_ID_OF_ROOT: u32 = 0x7000_0000;

/// Returns the range, or else says why there is none.
pub(crate) fn find() -> Result<IdRange, &'static str> {
    if may_map_any_id() {
        let range = IdRange {
            first_uid: FIRST_ID_OF_ROOT,
            first_gid: FIRST_ID_OF_ROOT,
        };
        if has_ids("/proc/self/uid_map", range.first_uid)
            && has_ids("/proc/self/gid_map", range.first_gid)
        {
            return Ok(range);
        }
        return Err("this container has no ids to spare");
    }
    let uid = geteuid().as_raw();
    let first_of = |file| {
        let ranges = delegated_to(uid, file, |range| range.len() >= IdRange::COUNT as usize);
        ranges.first().map(|range| range.start)
    };
    let (Some(first_uid), Some(first_gid)) = (first_of(SUBUID), first_of(SUBGID)) else {
        return Err("/etc/subuid and /etc/subgid give this user no 65,535 ids");
    };
    if !Path::new(NEWUIDMAP).exists() || !Path::new(NEWGIDMAP).exists() {
        return Err("newuidmap is not installed");
    }
    if !has_ids("/proc/self/uid_map", first_uid) || !has_ids("/proc/self/gid_map", first_gid) {
        return Err("this container lacks the ids that /etc/subuid and /etc/subgid give");
    }
    if no_new_privs() == Ok(true) {
        return Err("newuidmap cannot gain its privileges here");
    }
    Ok(IdRange {
        first_uid,
        first_gid,
    })
}

/// Returns whether we can write any map of a user namespace ourselves.
pub(crate) fn may_map_any_id() -> bool {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    capabilities(None).is_ok_and(|sets| sets.effective.contains(needed))
}

/// Returns whether one line of our own namespace's map covers a range that starts at `first`.
fn has_ids(map: &str, first: u32) -> bool {
    let text = std::fs::read_to_string(map).unwrap_or_default();
    text.lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        let end = u64::from(first) + u64::from(IdRange::COUNT);
        matches!(numbers[..], [start, _, count] if start <= first.into() && end <= start + count)
    })
}

/// Returns the ranges of interest that a file such as `/etc/subuid` delegates to a user.
pub(crate) fn delegated_to(
    uid: u32,
    file: &str,
    is_of_interest: impl Fn(&Range<u32>) -> bool,
) -> Vec<Range<u32>> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let mut delegations: Vec<_> = text.lines().filter_map(parse_delegation).collect();
    // The user's name is looked up only if it matters, which it seldom does.
    delegations.retain(|(_, range)| is_of_interest(range));
    if delegations.is_empty() {
        return Vec::new();
    }
    let (name, number) = (user::name_of(uid), uid.to_string());
    delegations.retain(|&(owner, _)| owner == number || Some(owner) == name.as_deref());
    delegations.into_iter().map(|(_, range)| range).collect()
}

/// Parses a line of the form `OWNER:FIRST:COUNT`.
fn parse_delegation(line: &str) -> Option<(&str, Range<u32>)> {
    let (owner, numbers) = line.split_once(':')?;
    let (first, count) = numbers.split_once(':')?;
    let first: u32 = first.parse().ok()?;
    Some((owner, first..first.saturating_add(count.parse().ok()?)))
}
