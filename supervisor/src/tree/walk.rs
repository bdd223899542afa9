//! Decides which processes are members of a tree, and visits them while they fork and exit.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::time::Instant;

use boundary_sys::namespace::OwnNamespace;
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, test_kill_process, waitid};

use super::children::ChildLookup;
use super::proc::{self, Process, ProcessHandle};

/// How many zombies a walk reads at each end of the top level. The next walk comes after they have
/// been reaped, and so gets further.
const ZOMBIES_PER_END: usize = 64;
/// How many of the latest PIDs are tried when the list of children is out of date.
const NEWEST_PIDS_TRIED: usize = 128;

/// The descendants of one of our layers, which are called its members.
#[derive(Clone)]
pub struct Tree {
    /// The layer whose descendants these are. It is not a member itself.
    pub(super) root: Option<i32>,
    /// These children of the root are not members, and neither are their descendants.
    pub(super) excluded: Vec<i32>,
    /// If this is set, processes that entered the root's namespace from outside are members too.
    pub(super) namespace: Option<OwnNamespace>,
}

impl Tree {
    /// Selects our own descendants.
    pub fn own() -> Self {
        Self::below(proc::own_pid())
    }

    /// Selects the descendants of a process, which is given by its PID in `/proc`.
    pub fn below(root: Option<i32>) -> Self {
        Self {
            root,
            excluded: Vec::new(),
            namespace: None,
        }
    }

    /// Selects every other process in the namespace if we are PID 1, and else our own descendants.
    pub fn own_with_namespace() -> Self {
        Self {
            namespace: OwnNamespace::claim(),
            ..Self::own()
        }
    }

    /// Leaves out these children of ours and their descendants.
    #[must_use]
    pub fn excluding(mut self, children: impl IntoIterator<Item = Pid>) -> Self {
        self.excluded = children.into_iter().filter_map(proc::translate).collect();
        self
    }

    /// Leaves out children that are known by their PID in `/proc`, and their descendants.
    #[must_use]
    pub fn excluding_proc_pids(mut self, children: &[i32]) -> Self {
        self.excluded.extend(children);
        self
    }

    /// Lists the members whose parent is not a member, zombies included. The list is empty only if
    /// the tree is.
    pub fn top_level(&self) -> Vec<i32> {
        self.top_level_from(&ChildLookup::cheapest())
    }

    /// Lists the living members, parents before their children.
    pub fn members(&self) -> Vec<Process> {
        let mut members = Vec::new();
        self.walk(|handle| members.push(handle.process.clone()));
        members
    }

    /// Visits each living member before it asks for that member's children. A visitor that sends
    /// KILL therefore misses none: the kernel refuses to fork a process that has KILL pending.
    pub fn walk(&self, mut visit: impl FnMut(&ProcessHandle)) {
        self.walk_with_zombies(ChildLookup::cheapest, |handle| {
            if handle.process.is_alive() {
                visit(handle);
            }
        });
    }

    /// Counts the threads of the members. A zombie counts too, as it does for a limit on processes.
    pub fn count_threads(&self) -> u64 {
        let mut count = 0;
        self.walk_with_zombies(ChildLookup::cheapest, |handle| {
            count += handle.process.threads.unsigned_abs().max(1);
        });
        count
    }

    /// Visits the living members until the deadline or the visitor breaks off, and returns whether
    /// it saw them all. The oldest of the top level comes first, and below it the newest child,
    /// since a tree is most often busy with what it started last.
    pub(crate) fn walk_newest_first(
        &self,
        deadline: Instant,
        mut visit: impl FnMut(&ProcessHandle) -> ControlFlow<()>,
    ) -> bool {
        let lookup = ChildLookup::cheapest();
        let mut pending = self.top_level_from(&lookup);
        pending.reverse();
        let mut seen = BTreeSet::new();
        let mut has_seen_all = true;
        while let Some(pid) = pending.pop() {
            if deadline <= Instant::now() {
                return false;
            }
            let Some(handle) = ProcessHandle::open(pid) else {
                // `/proc` may hide a member, and our descriptors may have run out.
                has_seen_all &= is_gone(pid);
                continue;
            };
            let parent = handle.process.parent;
            let is_member = seen.contains(&parent) || self.is_parent_of_top_level(parent);
            if is_member && handle.process.is_alive() && seen.insert(pid) {
                pending.extend(lookup.children_of(&handle));
                if visit(&handle).is_break() {
                    return false;
                }
            }
        }
        has_seen_all
    }

    pub(super) fn walk_with_zombies(
        &self,
        new_lookup: fn() -> ChildLookup,
        mut visit: impl FnMut(&ProcessHandle),
    ) {
        let _ = self.try_walk(new_lookup, |handle| {
            visit(handle);
            ControlFlow::Continue(())
        });
    }

    /// Visits the members, zombies included, until the visitor breaks off.
    pub(super) fn try_walk(
        &self,
        new_lookup: fn() -> ChildLookup,
        mut visit: impl FnMut(&ProcessHandle) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut seen = BTreeSet::new();
        // The second round finds the orphans that the root adopted during the first.
        for _ in 0..2 {
            let lookup = new_lookup();
            let mut unseen = self.top_level_from(&lookup);
            unseen.retain(|pid| !seen.contains(pid));
            let mut top_level = TopLevelReader::new(unseen);
            let mut descendants = VecDeque::new();
            while let Some(handle) = top_level.next().or_else(|| open_next(&mut descendants)) {
                // The PID may have been reused since it was listed, so the parent must be ours.
                let Process { pid, parent, .. } = handle.process;
                let is_member = seen.contains(&parent) || self.is_parent_of_top_level(parent);
                if !is_member || !seen.insert(pid) {
                    continue;
                }
                visit(&handle)?;
                if handle.process.is_alive() {
                    descendants.extend(lookup.children_of(&handle));
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Visits the root's living children among the processes that started last. Thousands of
    /// zombies make the list of children so slow to read that all on it have exited by then.
    pub(super) fn visit_newest_children(&self, mut visit: impl FnMut(&ProcessHandle)) {
        let Some(newest) = proc::newest_pid() else {
            return;
        };
        for pid in (1..=newest).rev().take(NEWEST_PIDS_TRIED) {
            if !self.excluded.contains(&pid)
                && let Some(handle) = ProcessHandle::open(pid)
                && handle.process.is_alive()
                // The KILL of a thread would end its process, which may be an excluded one.
                && !handle.process.is_further_thread
                && Some(handle.process.parent) == self.root
            {
                visit(&handle);
            }
        }
    }

    fn is_parent_of_top_level(&self, parent: i32) -> bool {
        // A parent outside the namespace shows as 0.
        Some(parent) == self.root || (parent == 0 && self.namespace.is_some())
    }

    fn top_level_from(&self, lookup: &ChildLookup) -> Vec<i32> {
        let mut top_level = match self.root {
            Some(root) => lookup.children_of_layer(root),
            None => Vec::new(),
        };
        if self.namespace.is_some() && !proc::is_foreign() {
            for process in proc::all() {
                let has_entered_from_outside = process.parent == 0 && process.pid != 1;
                if has_entered_from_outside {
                    top_level.push(process.pid);
                }
            }
            // The kernel kills a process that we may not signal as soon as we, its PID 1, exit.
            top_level.retain(|&pid| may_signal(pid));
        }
        top_level.retain(|pid| !self.excluded.contains(pid));
        top_level
    }
}

/// Opens the members at the top level of a tree, and gives up among too many zombies.
///
/// A process that keeps forking and exiting leaves zombies faster than they can be read. The living
/// are then at the two ends of the list, so this reads from the newest and then from the oldest.
pub(super) struct TopLevelReader {
    oldest_first: VecDeque<i32>,
    zombies_read: usize,
}

impl TopLevelReader {
    pub(super) fn new(top_level: Vec<i32>) -> Self {
        Self {
            oldest_first: top_level.into(),
            zombies_read: 0,
        }
    }
}

impl Iterator for TopLevelReader {
    type Item = ProcessHandle;

    fn next(&mut self) -> Option<ProcessHandle> {
        while self.zombies_read < 2 * ZOMBIES_PER_END {
            let pid = if self.zombies_read < ZOMBIES_PER_END {
                self.oldest_first.pop_back()?
            } else {
                self.oldest_first.pop_front()?
            };
            if let Some(handle) = ProcessHandle::open(pid) {
                if !handle.process.is_alive() {
                    self.zombies_read += 1;
                }
                return Some(handle);
            }
            if is_own_living_child(pid) {
                return Some(ProcessHandle::hidden_child(pid));
            }
        }
        None
    }
}

/// Opens the first process in the queue that still exists.
fn open_next(queue: &mut VecDeque<i32>) -> Option<ProcessHandle> {
    while let Some(pid) = queue.pop_front() {
        if let Some(handle) = ProcessHandle::open(pid) {
            return Some(handle);
        }
    }
    None
}

/// Returns whether a process is known to have been reaped.
fn is_gone(pid: i32) -> bool {
    match Pid::from_raw(pid) {
        Some(pid) if !proc::is_foreign() => test_kill_process(pid) == Err(Errno::SRCH),
        _ => false,
    }
}

fn is_own_living_child(pid: i32) -> bool {
    let Some(pid) = Pid::from_raw(pid) else {
        return false;
    };
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !proc::is_foreign() && matches!(waitid(WaitId::Pid(pid), without_reaping), Ok(None))
}

fn may_signal(pid: i32) -> bool {
    Pid::from_raw(pid).is_none_or(|pid| test_kill_process(pid) != Err(Errno::PERM))
}
