//! Keeps the list of the boundary's descendants up to date, at a cost that follows their activity.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, ProcessHandle};

use super::member::Member;

/// The layer that watches its descendants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime::limits) enum Watcher {
    /// Its children are supervisors and helpers, whose own usage does not count.
    Boundary,
    Supervisor,
}

pub(super) struct Census {
    watcher: Watcher,
    /// This is the watcher's PID in `/proc`.
    root: Option<i32>,
    has_clocks: bool,
    /// Parents come before their children, so a child that is reaped during an update is never
    /// counted twice. Zombies are included, because their time passes to a parent only when it
    /// reaps them, which it may never do.
    members: Vec<Member>,
    /// The next update lists the children of these processes, and of their ancestors, in any case.
    to_revisit: BTreeSet<i32>,
    /// One process can fill another's memory, so each update that finds any activity also reads the
    /// member at this position, which then moves on.
    rotation: usize,
}

impl Census {
    pub(super) fn new(watcher: Watcher) -> Self {
        Self {
            watcher,
            root: proc::own_pid(),
            has_clocks: !proc::is_foreign(),
            members: Vec::new(),
            to_revisit: BTreeSet::new(),
            rotation: 0,
        }
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn members_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }

    pub(super) fn note_new_children(&mut self) {
        self.to_revisit.extend(self.root);
    }

    /// Reads the members that have run, and finds new ones. Returns whether there was any activity.
    pub(super) fn update(&mut self) -> bool {
        if self.to_revisit.is_empty() && !self.members.iter().any(Member::may_have_run) {
            return false;
        }
        let mut possible_parents = self.refresh_members();
        possible_parents.append(&mut self.to_revisit);
        let candidates = if proc::lists_children() {
            self.children_of(&possible_parents)
        } else {
            let processes = Tree::own().members();
            processes.iter().map(|process| process.pid).collect()
        };
        let has_missed_some = self.add_members(candidates);
        if has_missed_some {
            let members = self.members.iter().map(|member| member.process.pid);
            self.to_revisit
                .extend(members.filter(|pid| possible_parents.contains(pid)));
        }
        true
    }

    /// Reads the members that have run, and drops those that are gone. Returns the PIDs of the
    /// former, and of the parents of both.
    fn refresh_members(&mut self) -> BTreeSet<i32> {
        self.rotation = (self.rotation + 1) % self.members.len().max(1);
        let mut active = BTreeSet::new();
        let mut position = 0;
        self.members.retain_mut(|member| {
            let is_its_turn = position == self.rotation;
            position += 1;
            if !is_its_turn && !member.may_have_run() {
                return true;
            }
            let exists = member.refresh();
            active.extend([member.process.pid, member.process.parent]);
            exists
        });
        active
    }

    /// Lists the children of the active processes and of their ancestors, which adopt orphans.
    fn children_of(&self, active: &BTreeSet<i32>) -> VecDeque<i32> {
        let mut wanted = active.clone();
        let mut children = VecDeque::new();
        // An orphan that moves during these reads moves up, to a list that has yet to be read.
        for member in self.members.iter().rev() {
            if wanted.contains(&member.process.pid)
                && let Some(handle) = member.process.reopen()
            {
                wanted.insert(handle.process.parent);
                children.extend(handle.children());
            }
        }
        if let Some(root) = self.root.and_then(ProcessHandle::open) {
            children.extend(root.children());
        }
        children
    }

    /// Adds the candidates that are new, along with their descendants. Returns whether one of them
    /// was gone before it could be read.
    ///
    /// A new process may already have exited, and left orphans to an ancestor whose children were
    /// listed before that. Either way, the next update must look again.
    fn add_members(&mut self, mut candidates: VecDeque<i32>) -> bool {
        let mut has_missed_some = false;
        let mut resident_sizes = BTreeMap::new();
        for member in &self.members {
            resident_sizes.insert(member.process.pid, member.resident.total());
        }
        while let Some(pid) = candidates.pop_front() {
            if resident_sizes.contains_key(&pid) {
                continue;
            }
            let Some(mut member) = Member::open(pid, self.has_clocks) else {
                has_missed_some = true;
                continue;
            };
            let is_own_child = Some(member.process.parent) == self.root;
            member.is_ours = is_own_child && self.watcher == Watcher::Boundary;
            // Until it is measured, a child is supposed to share what its parent has.
            match resident_sizes.get(&member.process.parent) {
                Some(&inherited) => member.share.resident = inherited.min(member.resident.total()),
                None if is_own_child => {}
                // The PID has been reused since it was listed.
                None => {
                    has_missed_some = true;
                    continue;
                }
            }
            if member.process.is_alive()
                && let Some(handle) = member.process.reopen()
            {
                candidates.extend(handle.children());
            }
            resident_sizes.insert(pid, member.resident.total());
            self.to_revisit.insert(pid);
            self.members.push(member);
        }
        has_missed_some
    }
}
