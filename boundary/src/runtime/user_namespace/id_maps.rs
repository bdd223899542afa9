//! Chooses the ids of a user namespace.

use std::fmt;

use boundary_image::IdRange;
use rustix::process::{Gid, getegid, geteuid, getgroups};

use crate::spec::id_range::{SUBGID, delegated_to};

/// One line of a map, by which `count` ids in the namespace stand for as many of the host's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    inside: u32,
    outside: u32,
    count: u32,
}

impl Extent {
    fn single(inside: u32, outside: u32) -> Self {
        Self {
            inside,
            outside,
            count: 1,
        }
    }

    fn range(inside: u32, outside: u32) -> Self {
        Self {
            inside,
            outside,
            count: IdRange::COUNT,
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {} {}", self.inside, self.outside, self.count)
    }
}

/// The first extent of each map has our own id. Any further one must be written from outside.
#[derive(Clone, Debug)]
pub(crate) struct IdMaps {
    pub(super) users: Vec<Extent>,
    pub(super) groups: Vec<Extent>,
    /// If this is false, the namespace can make do with our own ids.
    pub(super) needs_all: bool,
}

impl IdMaps {
    /// Maps our own ids to themselves.
    pub(crate) fn own() -> Self {
        Self::single((geteuid().as_raw(), getegid().as_raw()))
    }

    /// Makes us this user and group, and maps no others.
    pub(crate) fn single((uid, gid): (u32, u32)) -> Self {
        Self {
            users: vec![Extent::single(uid, geteuid().as_raw())],
            groups: vec![Extent::single(gid, getegid().as_raw())],
            needs_all: false,
        }
    }

    /// Makes us root, and gives the range to the other users and groups of an image.
    pub(crate) fn of_image(range: IdRange) -> Self {
        Self::single((0, 0)).with(
            Extent::range(1, range.first_uid),
            Extent::range(1, range.first_gid),
        )
    }

    /// Maps our own ids and the range to themselves.
    pub(super) fn own_and(range: IdRange) -> Self {
        let IdRange {
            first_uid,
            first_gid,
        } = range;
        Self::own().with(
            Extent::range(first_uid, first_uid),
            Extent::range(first_gid, first_gid),
        )
    }

    fn with(mut self, users: Extent, groups: Extent) -> Self {
        self.users.push(users);
        self.groups.push(groups);
        self.needs_all = true;
        self
    }

    /// Maps our own ids to themselves, and those of our supplementary groups that are delegated to us.
    ///
    /// No file can be given to an unmapped group, so `cp -p` and `sed -i` would lose it.
    pub(crate) fn own_with_groups() -> Self {
        let mut maps = Self::own();
        let mut gids: Vec<_> = getgroups()
            .unwrap_or_default()
            .into_iter()
            .map(Gid::as_raw)
            .collect();
        gids.retain(|&gid| gid != getegid().as_raw());
        if gids.is_empty() {
            return maps;
        }
        gids.sort_unstable();
        gids.dedup();
        let ranges = delegated_to(geteuid().as_raw(), SUBGID, |range| {
            gids.iter().any(|gid| range.contains(gid))
        });
        for gid in gids {
            if ranges.iter().any(|range| range.contains(&gid)) {
                maps.groups.push(Extent::single(gid, gid));
            }
        }
        maps
    }
}
