//! Looks up the children of a process in the cheapest way that the kernel offers.

use std::collections::BTreeMap;

use super::proc::{self, ProcessHandle};

pub(super) enum ChildLookup {
    /// The kernel lists each process's children, so the cost grows with the tree alone.
    KernelLists,
    /// Every process on the machine has been read, and is filed under its parent's PID.
    Scan(BTreeMap<i32, Vec<i32>>),
}

impl ChildLookup {
    pub(super) fn cheapest() -> Self {
        if proc::lists_children() {
            Self::KernelLists
        } else {
            Self::scan()
        }
    }

    pub(super) fn scan() -> Self {
        let mut by_parent = BTreeMap::<i32, Vec<i32>>::new();
        for process in proc::all() {
            let siblings = by_parent.entry(process.parent).or_default();
            siblings.push(process.pid);
        }
        Self::Scan(by_parent)
    }

    pub(super) fn children_of(&self, parent: &ProcessHandle) -> Vec<i32> {
        match self {
            Self::KernelLists => parent.children(),
            Self::Scan(by_parent) => filed_under(by_parent, parent.process.pid),
        }
    }

    pub(super) fn children_of_layer(&self, layer: i32) -> Vec<i32> {
        match self {
            Self::KernelLists => proc::children_of_layer(layer),
            Self::Scan(by_parent) => filed_under(by_parent, layer),
        }
    }
}

fn filed_under(by_parent: &BTreeMap<i32, Vec<i32>>, parent: i32) -> Vec<i32> {
    by_parent.get(&parent).cloned().unwrap_or_default()
}
