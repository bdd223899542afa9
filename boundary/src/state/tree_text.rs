//! Draws a tree of processes for people to read.

use std::collections::{BTreeMap, BTreeSet};

/// Deeper processes are left out, because a chain can be thousands deep and nobody reads that.
const MAX_INDENT_CHARS: usize = 96;

/// Takes each process's PID and its parent's. Returns a line for each: the process's position in
/// `family`, and the branches that go before it.
pub(crate) fn draw_tree(family: &[(i32, i32)]) -> Vec<(usize, String)> {
    let pids = BTreeSet::from_iter(family.iter().map(|&(pid, _)| pid));
    let mut children = BTreeMap::<Option<i32>, Vec<usize>>::new();
    for (position, (_, parent)) in family.iter().enumerate() {
        children
            .entry(pids.get(parent).copied())
            .or_default()
            .push(position);
    }
    let mut drawing = Drawing {
        family,
        children,
        lines: Vec::new(),
    };
    drawing.add_children(None, "");
    drawing.lines
}

struct Drawing<'a> {
    family: &'a [(i32, i32)],
    /// The positions of each process's children. The top level is filed under `None`.
    children: BTreeMap<Option<i32>, Vec<usize>>,
    lines: Vec<(usize, String)>,
}

impl Drawing<'_> {
    fn add_children(&mut self, parent: Option<i32>, indent: &str) {
        let siblings = self.children.remove(&parent).unwrap_or_default();
        for &position in &siblings {
            let is_last = siblings.last() == Some(&position);
            let (connector, deeper) = if is_last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            self.lines.push((position, format!("{indent}{connector}")));
            if indent.chars().count() < MAX_INDENT_CHARS {
                let (pid, _) = self.family[position];
                self.add_children(Some(pid), &format!("{indent}{deeper}"));
            }
        }
    }
}

/// Writes a number with its noun, as in "1 job" and "2 jobs".
pub(crate) fn count_of(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}
