//! Finding the processes below one of ours.
//!
//! Every layer adopts its orphans, so whatever a command starts stays among that layer's descendants, through any
//! `setsid` or double fork.

pub mod proc;
pub mod sweeper;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, test_kill_process, waitid};

use self::proc::{Process, ProcessHandle};
use boundary_sys::namespace::OwnNamespace;

/// How many zombies a walk reads at each end of the list of orphans. The next walk comes after they are reaped.
const ZOMBIES_READ: usize = 64;
/// How many of the latest PIDs are tried when the list cannot be trusted.
const NEWEST_TRIED: usize = 128;

pub struct Tree {
    /// The layer whose descendants these are. It is no member itself.
    root: Option<i32>,
    /// Children of the root that are no members, and neither are their descendants.
    spared: Vec<i32>,
    /// Set if those that entered the root's namespace from outside are members too.
    namespace: Option<OwnNamespace>,
}

impl Tree {
    /// Our own descendants.
    pub fn own() -> Self {
        Self::below(proc::own_pid())
    }

    /// The descendants of a process, given by its PID in `/proc`.
    pub fn below(root: Option<i32>) -> Self {
        Self {
            root,
            spared: Vec::new(),
            namespace: None,
        }
    }

    /// If we are PID 1, every other process in the namespace; otherwise our own descendants.
    pub fn own_with_namespace() -> Self {
        Self {
            namespace: OwnNamespace::claim(),
            ..Self::own()
        }
    }

    #[must_use]
    pub fn excluding(mut self, children: impl IntoIterator<Item = Pid>) -> Self {
        self.spared = children.into_iter().filter_map(proc::translate).collect();
        self
    }

    /// The same, for children that are known by their PID in `/proc`.
    #[must_use]
    pub fn excluding_proc_pids(mut self, children: &[i32]) -> Self {
        self.spared.extend(children);
        self
    }

    /// The members whose parent is no member, zombies included. While any member exists, there is one.
    pub fn top_level(&self) -> Vec<i32> {
        self.tops_in(&Family::read())
    }

    /// The living members, parents before their children.
    pub fn members(&self) -> Vec<Process> {
        let mut members = Vec::new();
        self.walk(|handle| members.push(handle.process.clone()));
        members
    }

    /// Visits each living member before it asks for that member's children. So a visitor that sends KILL misses
    /// none: the kernel refuses to fork a process that has KILL pending.
    pub fn walk(&self, mut visit: impl FnMut(&ProcessHandle)) {
        self.walk_with(Family::read, |handle| {
            if handle.process.is_alive() {
                visit(handle)
            }
        });
    }

    /// This one visits zombies too.
    fn walk_with(&self, read_family: fn() -> Family, mut visit: impl FnMut(&ProcessHandle)) {
        let mut seen = BTreeSet::new();
        // A second round finds those that were adopted behind our back.
        for _ in 0..2 {
            let family = read_family();
            let mut top_level = self.tops_in(&family);
            top_level.retain(|top| !seen.contains(top));
            let (mut top_level, mut below) = (self.open_tops(top_level), VecDeque::new());
            while let Some(handle) = top_level
                .next()
                .or_else(|| std::iter::from_fn(|| below.pop_front()).find_map(ProcessHandle::open))
            {
                // The PID may have passed to a stranger since it was listed, so the parent must be one of ours.
                let Process { pid, parent, .. } = handle.process;
                if (seen.contains(&parent) || self.is_above(parent)) && seen.insert(pid) {
                    visit(&handle);
                    if handle.process.is_alive() {
                        below.extend(family.children_of(&handle));
                    }
                }
            }
        }
    }

    /// A process that keeps forking and exiting leaves zombies faster than they can be read. The living are then at
    /// the two ends of the list, so this reads from the newest and then from the oldest, each until it is among zombies.
    fn open_tops(&self, top_level: Vec<i32>) -> impl Iterator<Item = ProcessHandle> {
        let (mut top_level, mut zombies) = (VecDeque::from(top_level), 0);
        std::iter::from_fn(move || {
            loop {
                let pid = match zombies / ZOMBIES_READ {
                    0 => top_level.pop_back()?,
                    1 => top_level.pop_front()?,
                    _ => return None,
                };
                if let Some(handle) = self.open_top(pid) {
                    zombies += usize::from(!handle.process.is_alive());
                    return Some(handle);
                }
            }
        })
    }

    /// The living tops among the processes that started last. Thousands of zombies make the list so slow to read that
    /// all on it have moved on by then.
    fn newest_tops(&self) -> impl Iterator<Item = ProcessHandle> {
        let pids = (1..=proc::newest_pid().unwrap_or(0))
            .rev()
            .take(NEWEST_TRIED);
        let handles = pids
            .filter(|pid| !self.spared.contains(pid))
            .filter_map(ProcessHandle::open);
        handles
            .filter(|handle| handle.process.is_alive() && Some(handle.process.parent) == self.root)
    }

    fn open_top(&self, pid: i32) -> Option<ProcessHandle> {
        let is_own_child = || {
            let asking = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            !proc::is_foreign()
                && Pid::from_raw(pid)
                    .is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), asking), Ok(None)))
        };
        ProcessHandle::open(pid)
            .or_else(|| is_own_child().then(|| ProcessHandle::hidden_child(pid)))
    }

    fn is_above(&self, parent: i32) -> bool {
        Some(parent) == self.root || (parent == 0 && self.namespace.is_some())
    }

    fn tops_in(&self, family: &Family) -> Vec<i32> {
        let mut top_level = match (self.root, family) {
            (None, _) => Vec::new(),
            (Some(root), Family::Listed) => proc::children_of_layer(root),
            (Some(root), Family::Scanned(children)) => {
                children.get(&root).cloned().unwrap_or_default()
            }
        };
        if self.namespace.is_some() && !proc::is_foreign() {
            top_level.extend(
                proc::all()
                    .filter(|process| process.parent == 0 && process.pid != 1)
                    .map(|entrant| entrant.pid),
            );
            // One that we may not signal ends all the same, the moment that we do.
            top_level.retain(|&top| {
                Pid::from_raw(top).is_none_or(|top| test_kill_process(top) != Err(Errno::PERM))
            });
        }
        top_level.retain(|top| !self.spared.contains(top));
        top_level
    }
}

/// Where children are looked up.
enum Family {
    /// In the kernel's lists, at a cost that grows with the tree alone.
    Listed,
    /// In a scan of every process on the machine.
    Scanned(BTreeMap<i32, Vec<i32>>),
}

impl Family {
    fn read() -> Self {
        if proc::lists_children() {
            Self::Listed
        } else {
            Self::scan()
        }
    }

    fn scan() -> Self {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        proc::all().for_each(|process| {
            children
                .entry(process.parent)
                .or_default()
                .push(process.pid)
        });
        Self::Scanned(children)
    }

    fn children_of(&self, parent: &ProcessHandle) -> Vec<i32> {
        match self {
            Self::Listed => parent.children(),
            Self::Scanned(children) => children
                .get(&parent.process.pid)
                .cloned()
                .unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_scan_finds_what_the_kernels_lists_do_with_parents_first() {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "( (echo ready; read line); true); true"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        BufReader::new(shell.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let root = shell.id() as i32;
        for family in [Family::read, Family::scan] {
            let mut found = Vec::new();
            Tree::below(Some(root)).walk_with(family, |handle| {
                found.push((handle.process.parent, handle.process.pid))
            });
            assert!(
                matches!(found[..], [(first, child), (second, _)] if first == root && second == child),
                "{found:?}"
            );
        }
        shell.wait().unwrap();
    }
}
