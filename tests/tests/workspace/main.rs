//! Checks workspaces: what they keep, what they show, and what they do to the host's folders.

mod apply;
mod conflicts;
mod diff;
mod faults;
mod git;
mod history;
mod hostile;
mod keeping;
mod live;
mod project;
mod properties;
mod real_tools;
mod renames;
mod tree;
mod usage;
