//! Looks up the members of a snapshot by their PIDs, their parents and what they have open.

use std::collections::BTreeMap;

use crate::waits::snapshot::{Descriptor, Member, Snapshot, Target};

/// A snapshot, with the lookups that would otherwise read all of it for each thread.
pub(super) struct TreeIndex<'a> {
    pub(super) snapshot: &'a Snapshot,
    positions: BTreeMap<i32, usize>,
    children: BTreeMap<i32, Vec<i32>>,
    holders: BTreeMap<&'a Target, Vec<(i32, &'a Descriptor)>>,
    /// This is true if every descriptor in the tree is known.
    pub(super) has_all_descriptors: bool,
}

impl<'a> TreeIndex<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let mut index = Self {
            snapshot,
            positions: BTreeMap::new(),
            children: BTreeMap::new(),
            holders: BTreeMap::new(),
            has_all_descriptors: snapshot.is_complete,
        };
        for (position, member) in snapshot.members.iter().enumerate() {
            index.positions.insert(member.pid, position);
            let siblings = index.children.entry(member.parent).or_default();
            siblings.push(member.pid);
            index.has_all_descriptors &= member.has_all_descriptors;
            for descriptor in member.descriptors.values() {
                let holders = index.holders.entry(&descriptor.target).or_default();
                holders.push((member.pid, descriptor));
            }
        }
        index
    }

    pub(super) fn position_of(&self, pid: i32) -> Option<usize> {
        self.positions.get(&pid).copied()
    }

    pub(super) fn children_of(&self, pid: i32) -> Vec<i32> {
        self.children.get(&pid).cloned().unwrap_or_default()
    }

    /// Returns whether a member plays the person at a terminal, as `expect` and `script` do.
    pub(super) fn has_own_terminal(&self) -> bool {
        self.holders.contains_key(&Target::TerminalMaster)
    }

    pub(super) fn holders_of(&self, target: &Target) -> &[(i32, &'a Descriptor)] {
        self.holders.get(target).map_or(&[], Vec::as_slice)
    }

    /// Returns whether another member has the target open too.
    pub(super) fn is_shared(&self, member: &Member, target: &Target) -> bool {
        self.holders_of(target)
            .iter()
            .any(|&(pid, _)| pid != member.pid)
    }

    pub(super) fn can_write(&self, member: &Member, target: &Target) -> bool {
        let mut holders = self.holders_of(target).iter();
        holders.any(|&(pid, end)| pid == member.pid && end.is_writable)
    }

    pub(super) fn is_standard_input(&self, target: &Target) -> bool {
        let main = self.snapshot.members.first();
        main.is_some_and(|main| main.target_of(0) == Some(target))
    }
}
