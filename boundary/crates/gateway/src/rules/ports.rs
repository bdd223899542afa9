//! A set of TCP ports.

use std::fmt;
use std::str::FromStr;

use super::SyntaxError;

/// Sorted ranges that include both ends, and neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Ports(Vec<(u16, u16)>);

impl Ports {
    pub(super) fn all() -> Self {
        Self(vec![(1, u16::MAX)])
    }

    /// Returns the ports of HTTP and HTTPS.
    pub(super) fn web() -> Self {
        Self(vec![(80, 80), (443, 443)])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, port: u16) -> bool {
        let index = self.0.partition_point(|&(_, last)| last < port);
        self.0.get(index).is_some_and(|&(first, _)| first <= port)
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = Self::merged([&self.0[..], &other.0].concat());
    }

    pub(super) fn union<'a>(sets: impl Iterator<Item = &'a Self>) -> Self {
        Self::merged(sets.flat_map(|set| &set.0).copied().collect())
    }

    pub(super) fn remove(&mut self, other: &Self) {
        let mut absent = self.complement();
        absent.add(other);
        *self = absent.complement();
    }

    fn merged(mut ranges: Vec<(u16, u16)>) -> Self {
        ranges.sort_unstable();
        let mut merged: Vec<(u16, u16)> = Vec::new();
        for (first, last) in ranges {
            match merged.last_mut() {
                Some((_, end)) if first <= end.saturating_add(1) => *end = last.max(*end),
                _ => merged.push((first, last)),
            }
        }
        Self(merged)
    }

    fn complement(&self) -> Self {
        let mut gaps = Vec::new();
        let mut next = 1;
        for &(first, last) in &self.0 {
            if next < first {
                gaps.push((next, first - 1));
            }
            if last == u16::MAX {
                return Self(gaps);
            }
            next = last + 1;
        }
        gaps.push((next, u16::MAX));
        Self(gaps)
    }
}

impl FromStr for Ports {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text == "*" {
            return Ok(Self::all());
        }
        let mut ranges = Vec::new();
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (parse_port(first.trim()), parse_port(last.trim())) {
                (Some(first), Some(last)) if first <= last => ranges.push((first, last)),
                _ => {
                    return Err(SyntaxError::new(
                        "write ports from 1 to 65535, like 22 or 8000-8099,443, or * for all",
                    ));
                }
            }
        }
        Ok(Self::merged(ranges))
    }
}

/// Reads a port from 1 to 65535.
pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port != 0)
}

impl fmt::Display for Ports {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::all() {
            return out.write_str("*");
        }
        for (index, &(first, last)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(out, "{separator}{first}")?;
            if last != first {
                write!(out, "-{last}")?;
            }
        }
        Ok(())
    }
}
