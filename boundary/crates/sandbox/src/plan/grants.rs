//! Resolves the paths of the host that the configuration grants to the command.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::route::{Resolver, Route};
use crate::config::{Access, Config, Mount, WorkingPaths};
use crate::error::{Error, PathRole, Result};
use crate::git;
use crate::layout::{Entry, Layout, Overlay, Purpose, View};

/// The paths that the command may read, write or overlay.
#[derive(Default)]
pub(super) struct Grants {
    /// The granted paths, with their links resolved.
    entries: Vec<Entry>,
    /// These links lead from each path as it was given to its real path. The host's own link may
    /// lie in a folder that is hidden.
    links: Vec<Entry>,
    /// The routes of the given paths that lead through links of the host.
    routes: Vec<(Route, PathRole)>,
}

impl Grants {
    /// Resolves the configuration's lists. It adds the working directory, unless one of the lists
    /// names it. That is writable, or an overlay if there is a workspace.
    pub(super) fn resolve(config: &Config) -> Result<Self> {
        let mut grants = Self::default();
        for given in &config.read {
            let path = grants.resolve_path(given, PathRole::Read)?;
            grants.add(path, View::ReadOnly);
        }
        for given in &config.overlay {
            let path = grants.resolve_path(given, PathRole::Overlay)?;
            if !can_be_overlaid(&path) {
                return Err(Error::InvalidOverlay(given.clone()));
            }
            grants.add_overlay(path);
        }
        for given in &config.write {
            let path = grants.resolve_path(given, PathRole::Write)?;
            grants.add(path, View::Writable);
        }
        if let Some(cwd) = &config.paths.writable_cwd
            && !grants.contains(cwd)
        {
            if config.workspace_folders.is_some() {
                grants.add_overlay(cwd.clone());
            } else {
                grants.add(cwd.clone(), View::Writable);
            }
        }
        for folder in config.workspace_folders.iter().flatten() {
            grants.widen_to(folder, &config.paths)?;
        }
        Ok(grants)
    }

    /// Resolves the one path of a mount, and returns its real path too.
    pub(super) fn of_mount(mount: &Mount) -> Result<(Self, PathBuf)> {
        let mut grants = Self::default();
        let path = grants.resolve_path(&mount.host, PathRole::Mount)?;
        match mount.access {
            Access::Write => grants.add(path.clone(), View::Writable),
            Access::Read => grants.add(path.clone(), View::ReadOnly),
            Access::Overlay if can_be_overlaid(&path) => grants.add_overlay(path.clone()),
            Access::Overlay => return Err(Error::InvalidOverlayMount(mount.host.clone())),
        }
        Ok((grants, path))
    }

    /// A run in a part of a folder that the workspace keeps must see the changes to that folder.
    fn widen_to(&mut self, kept: &Path, paths: &WorkingPaths) -> Result<()> {
        let is_inside =
            |entry: &Entry| matches!(entry.view, View::Overlay(_)) && entry.path.starts_with(kept);
        if self.contains(kept) || !self.entries.iter().any(is_inside) {
            return Ok(());
        }
        if paths.has_home_within(kept) || ["/tmp", "/var/tmp"].map(Path::new).contains(&kept) {
            return Err(Error::KeptFolderIsHidden(kept.into()));
        }
        self.add_overlay(kept.into());
        Ok(())
    }

    fn add_overlay(&mut self, path: PathBuf) {
        let overlay = Overlay::new(&path, Purpose::Granted);
        self.add(path, View::Overlay(overlay));
    }

    fn add(&mut self, path: PathBuf, view: View) {
        self.entries.push(Entry::new(path, view));
    }

    /// Returns the real path, and records a link to it if the given path is a different one.
    fn resolve_path(&mut self, given: &Path, role: PathRole) -> Result<PathBuf> {
        let real = real_path(given, role)?;
        let given = std::path::absolute(given).unwrap_or_default();
        if given != real
            && let Some(route) = Resolver::default().route(&given)
        {
            self.routes.push((route, role));
        }
        let has_parent_component = given.components().any(|part| part == Component::ParentDir);
        if given != real && !has_parent_component {
            // Collecting the components drops a trailing slash, which `symlink` would refuse.
            let link: PathBuf = given.components().collect();
            self.links.push(Entry::new(link, View::Link(real.clone())));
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

    /// Refuses a grant that an earlier command may have redirected into a replaced folder. The
    /// layout must not have the grants' entries yet.
    pub(super) fn check_routes(&self, layout: &Layout, paths: &WorkingPaths) -> Result<()> {
        for (route, role) in &self.routes {
            let target = &route.end;
            let shows_anyway = paths.writable_cwd.iter().any(|cwd| target.starts_with(cwd));
            if shows_anyway || !layout.view_of(target).is_some_and(View::is_tmpfs) {
                continue;
            }
            let mut links = route.links.iter().map(|link| &link.path);
            if let Some(link) = links.find(|link| was_made_in_open_folder(link, paths)) {
                return Err(Error::UntrustedLink {
                    link: link.clone(),
                    target: target.clone(),
                    role: *role,
                });
            }
        }
        Ok(())
    }

    /// Keeps the command from making a granted path lead elsewhere, which the next run with the
    /// same configuration would then show.
    pub(super) fn protect_routes(&self, layout: &mut Layout) {
        for link in self.routes.iter().flat_map(|(route, _)| &route.links) {
            if layout.is_writable_on_host(&link.path) {
                layout.seal(&link.path);
            }
        }
        for parent in self.paths().filter_map(Path::parent) {
            if layout.is_writable_on_host(parent) {
                layout.pin(parent);
            }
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

fn can_be_overlaid(real: &Path) -> bool {
    real.is_dir() && real.parent().is_some()
}

/// Returns whether the link appeared after a run first made one of the folders above it writable.
fn was_made_in_open_folder(link: &Path, paths: &WorkingPaths) -> bool {
    let Ok(metadata) = link.symlink_metadata() else {
        return false;
    };
    let folders = link.ancestors().skip(1);
    folders
        .take_while(|folder| !paths.has_home_within(folder))
        .filter_map(git::first_made_writable)
        .any(|opened| (metadata.ctime(), metadata.ctime_nsec()) > opened)
}

/// Makes a path of the configuration absolute, and resolves its links.
pub(super) fn real_path(path: &Path, role: PathRole) -> Result<PathBuf> {
    path.canonicalize().map_err(|source| Error::UnresolvedPath {
        path: path.into(),
        role,
        source,
    })
}
