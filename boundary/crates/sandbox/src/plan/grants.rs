//! Resolves the paths of the host that the configuration grants to the command.

use std::path::{Component, Path, PathBuf};

use crate::config::Config;
use crate::error::{Error, PathRole, Result};
use crate::layout::{Entry, Layout, Overlay, View};

/// The paths that the command may read, write or overlay.
#[derive(Default)]
pub(super) struct Grants {
    /// The granted paths, with their links resolved.
    entries: Vec<Entry>,
    /// These links lead from each path as it was given to its real path. The host's own link may
    /// lie in a folder that is hidden.
    links: Vec<Entry>,
}

impl Grants {
    /// Resolves the configuration's lists. It adds the working directory as writable, unless one
    /// of the lists names it.
    pub(super) fn resolve(config: &Config) -> Result<Self> {
        let mut grants = Self::default();
        for given in &config.read {
            let path = grants.resolve_path(given, PathRole::Read)?;
            grants.add(path, View::ReadOnly);
        }
        for given in &config.overlay {
            let path = grants.resolve_path(given, PathRole::Overlay)?;
            if !path.is_dir() || path.parent().is_none() {
                return Err(Error::InvalidOverlay(given.clone()));
            }
            let overlay = Overlay {
                source: path.clone(),
                excluded: &[],
                is_required: true,
            };
            grants.add(path, View::Overlay(overlay));
        }
        for given in &config.write {
            let path = grants.resolve_path(given, PathRole::Write)?;
            grants.add(path, View::Writable);
        }
        if let Some(cwd) = &config.paths.writable_cwd
            && !grants.contains(cwd)
        {
            grants.add(cwd.clone(), View::Writable);
        }
        Ok(grants)
    }

    fn add(&mut self, path: PathBuf, view: View) {
        self.entries.push(Entry { path, view });
    }

    /// Returns the real path, and records a link to it if the given path is a different one.
    fn resolve_path(&mut self, given: &Path, role: PathRole) -> Result<PathBuf> {
        let real = real_path(given, role)?;
        let given = std::path::absolute(given).unwrap_or_default();
        let has_parent_component = given.components().any(|part| part == Component::ParentDir);
        if given != real && !has_parent_component {
            self.links.push(Entry {
                // Collecting the components drops a trailing slash, which `symlink` would refuse.
                path: given.components().collect(),
                view: View::Link(real.clone()),
            });
        }
        Ok(real)
    }

    /// Adds the links by which the grants can be reached under the paths that were given.
    pub(super) fn add_links(&self, layout: &mut Layout) {
        for link in &self.links {
            layout.add(&link.path, link.view.clone());
        }
    }

    pub(super) fn add_entries(&self, layout: &mut Layout) {
        for entry in &self.entries {
            layout.add(&entry.path, entry.view.clone());
        }
    }

    /// Returns whether exactly this path is granted.
    pub(super) fn contains(&self, path: &Path) -> bool {
        self.paths().any(|granted| granted == path)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|entry| entry.path.as_path())
    }

    pub(super) fn writable_paths(&self) -> impl Iterator<Item = &Path> {
        self.entries
            .iter()
            .filter(|entry| entry.view == View::Writable)
            .map(|entry| entry.path.as_path())
    }
}

/// Makes a path of the configuration absolute, and resolves its links.
pub(super) fn real_path(path: &Path, role: PathRole) -> Result<PathBuf> {
    path.canonicalize().map_err(|source| Error::UnresolvedPath {
        path: path.into(),
        role,
        source,
    })
}
