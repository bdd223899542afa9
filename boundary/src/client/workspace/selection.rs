//! Chooses which of a workspace's changes to show or to apply.

use std::io;
use std::path::{Path, PathBuf};

use crate::client::call::Call;

/// The changes that a [`Workspace`](crate::Workspace) shows or applies.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection {
    /// `None` selects every path.
    paths: Option<Vec<PathBuf>>,
    includes_ignored: bool,
}

impl Selection {
    /// Selects every change but those that the host's git ignores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Selects only these files and folders. A relative path starts at
    /// [`Summary::root`](crate::Summary::root), whatever the current directory is. An empty list is
    /// refused, so that a filter that matched nothing cannot apply everything.
    pub fn paths(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().into());
        Self {
            paths: Some(paths.collect()),
            includes_ignored: false,
        }
    }

    /// Also selects what the host's git ignores, as `--all` does.
    pub fn all(mut self, includes_ignored: bool) -> Self {
        self.includes_ignored = includes_ignored;
        self
    }

    pub(super) fn add_to(&self, mut call: Call) -> io::Result<Call> {
        if self.paths.as_ref().is_some_and(Vec::is_empty) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the list of paths is empty; use `Selection::new` for every change",
            ));
        }
        for path in self.paths.iter().flatten() {
            call = call.operand(path);
        }
        Ok(call.flag("--all", self.includes_ignored))
    }
}
