//! One path that a workspace has touched, on both sides.

use std::path::PathBuf;

use super::original::Original;
use super::stored::Stored;
use crate::files::Node;

pub(crate) struct Pair {
    pub(crate) path: PathBuf,
    /// The position of the folder that holds the path. The top is its own parent.
    pub(crate) parent: usize,
    /// This is `None` if the workspace has deleted the path.
    pub(crate) new: Option<Stored>,
    pub(crate) host: Option<Node>,
    pub(crate) original: Original,
}

impl Pair {
    pub(crate) fn new_node(&self) -> Option<Node> {
        self.new.map(|stored| stored.node)
    }

    /// Returns what the workspace and the host have at the path, as far as they have anything.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Node> {
        self.new_node().into_iter().chain(self.host)
    }

    pub(crate) fn is_folder_in_workspace(&self) -> bool {
        self.new.is_some_and(|stored| stored.node.is_folder())
    }

    pub(crate) fn is_folder_on_host(&self) -> bool {
        self.host.is_some_and(|node| node.is_folder())
    }

    /// Returns whether nothing that the host has below the path shows in the workspace.
    pub(crate) fn hides_host(&self) -> bool {
        self.new.is_none_or(|stored| stored.hides_host)
    }
}
