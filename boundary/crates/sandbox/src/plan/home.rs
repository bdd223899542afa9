//! Plans the temporary home folders, which start out empty.

use std::path::{Path, PathBuf};

use super::grants::Grants;
use crate::config::WorkingPaths;
use crate::layout::{Layout, View};

/// The paths that the configuration makes writable or hides, in which no default may be placed.
///
/// An overlay there would discard what is meant to be kept, or show what is meant to be hidden.
pub(super) struct ExplicitPaths<'a> {
    writable: Vec<&'a Path>,
    hidden: &'a [PathBuf],
}

impl<'a> ExplicitPaths<'a> {
    pub(super) fn new(grants: &'a Grants, hidden: &'a [PathBuf], paths: &WorkingPaths) -> Self {
        let mut explicit = Vec::new();
        for writable in grants.writable_paths() {
            // A grant above a home does not reach into it, because the home is still replaced.
            let is_above_a_home = paths
                .homes
                .iter()
                .any(|home| home.starts_with(writable) && home != writable);
            if !is_above_a_home {
                explicit.push(writable);
            }
        }
        Self {
            writable: explicit,
            hidden,
        }
    }

    /// Returns whether `path` is one of the paths or lies below one.
    pub(super) fn covers(&self, path: &Path) -> bool {
        self.hides(path) || self.writable.iter().any(|top| path.starts_with(top))
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|top| path.starts_with(top))
    }
}

pub(super) fn add_entries(layout: &mut Layout, paths: &WorkingPaths) {
    for home in &paths.homes {
        layout.add(home, View::PrivateTmpfs);
    }
}
