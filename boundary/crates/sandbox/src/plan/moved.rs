//! Plans the parts of the host that show at another path, or in an image.
//!
//! Each part is first planned at its own path, in a layout that has nothing else. Its repositories,
//! its sockets and our own files in it are thus protected as they are anywhere. The entries are
//! then moved to where the part is to show.

use std::path::{Path, PathBuf};

use super::grants::{Grants, real_path};
use super::hidden::{self, joined};
use super::{home, kept, system};
use crate::config::{Access, Config, KeptRole, Mount, ProtectedFiles};
use crate::error::{Error, PathRole, Result};
use crate::git;
use crate::layout::{Entry, Layout, View};

pub(super) struct MovedPlanner<'a> {
    config: &'a Config,
    protected: &'a ProtectedFiles,
    sockets: &'a [PathBuf],
    /// The paths that the configuration hides. A glob can be slow, so they are found only once.
    hidden: Option<Vec<PathBuf>>,
    pub(super) host_layouts: Vec<Layout>,
}

impl<'a> MovedPlanner<'a> {
    pub(super) fn new(
        config: &'a Config,
        protected: &'a ProtectedFiles,
        sockets: &'a [PathBuf],
    ) -> Self {
        Self {
            config,
            protected,
            sockets,
            hidden: None,
            host_layouts: Vec::new(),
        }
    }

    /// Shows the paths that the configuration grants in an image, each at its usual place.
    pub(super) fn add_grants(&mut self, layout: &mut Layout) -> Result<()> {
        let grants = Grants::resolve(self.config)?;
        if grants.paths().next().is_none() {
            // A path that is nowhere must still be refused.
            self.hidden = Some(hidden::resolve(self.config, None)?);
            return Ok(());
        }
        if grants.contains(Path::new("/")) {
            return Err(Error::CoversImage);
        }
        let on_host = self.host_layout(&grants)?;
        let is_granted = |path: &Path| grants.paths().any(|top| path.starts_with(top));
        grants.add_links(layout);
        self.move_entries(on_host, layout, |path| {
            is_granted(path).then(|| path.into())
        })
    }

    pub(super) fn add_mount(&mut self, layout: &mut Layout, mount: &Mount) -> Result<()> {
        let (grants, top) = Grants::of_mount(mount)?;
        // The mount would not show the changes that the workspace has in the wider folder.
        let mut known = self.config.workspace_folders.iter().flatten();
        if mount.access == Access::Overlay
            && !known.clone().any(|kept| *kept == top)
            && let Some(kept) = known.find(|kept| top.starts_with(kept))
        {
            let (kept, part) = (kept.clone(), top);
            return Err(Error::PartOfKeptFolder { kept, part });
        }
        let mut on_host = self.host_layout(&grants)?;
        // A path that is named as read-only must not become writable by way of a wider mount.
        for given in &self.config.read {
            let path = real_path(given, PathRole::Read)?;
            if path != top && path.starts_with(&top) {
                on_host.seal(&path);
            }
        }
        layout.retain(|_, entry| entry.path != mount.inside || entry.view.is_cover());
        layout.kept.remove(&mount.inside);
        self.move_entries(on_host, layout, |path| {
            Some(joined(&mount.inside, path.strip_prefix(&top).ok()?))
        })
    }

    /// Plans these grants alone, at the host's paths.
    fn host_layout(&mut self, grants: &Grants) -> Result<Layout> {
        let config = self.config;
        let mut replaced = Layout::default();
        system::add_entries(&mut replaced, config);
        home::add_entries(&mut replaced, &config.paths);
        grants.check_routes(&replaced, &config.paths)?;

        let mut layout = Layout::default();
        layout.has_workspace = config.workspace_folders.is_some();
        grants.add_entries(&mut layout);
        grants.protect_routes(&mut layout);
        hide_replaced_folders(&mut layout, &replaced, grants);
        for socket in self.sockets {
            if !grants.contains(socket) {
                layout.add(socket, View::Hidden);
            }
        }
        let tops = git::find_repositories(&layout);
        let hidden = match &self.hidden {
            Some(hidden) => hidden,
            None => self.hidden.insert(hidden::resolve(config, None)?),
        };
        for path in hidden {
            layout.hide(path);
        }
        git::close_tracked_paths(&mut layout, hidden);
        // No mode keeps root in an image from listing a folder.
        if config.image.is_some()
            && let Some(folder) = layout.repositories.unreadable.iter().find(|it| it.is_dir())
        {
            return Err(Error::HidesTrackedFolder(folder.clone()));
        }
        hidden::protect_own_files(&mut layout, self.protected, config.policy_file.as_ref());
        git::protect_repositories(&mut layout, config, &tops)?;
        if let Some(known) = &config.workspace_folders {
            kept::choose_folders(&mut layout, known, config)?;
        }
        layout.sort_for_mounting();
        Ok(layout)
    }

    /// Adds to `layout` the entries to which `place_of` gives a place.
    fn move_entries(
        &mut self,
        on_host: Layout,
        layout: &mut Layout,
        place_of: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Result<()> {
        for entry in on_host.entries() {
            if let Some(path) = place_of(&entry.path) {
                layout.add_entry(Entry {
                    path,
                    view: entry.view.clone(),
                    moved_from: Some(entry.path.clone()),
                });
            }
        }
        for (folder, &role) in &on_host.kept {
            self.check_is_kept_once(folder)?;
            layout
                .kept
                .extend(place_of(folder).map(|path| (path, role)));
        }
        let unreadable = on_host.repositories.unreadable.iter();
        layout
            .repositories
            .unreadable
            .extend(unreadable.filter_map(|path| place_of(path)));
        for warning in &on_host.warnings {
            layout.warn(warning.clone());
        }
        self.host_layouts.push(on_host);
        Ok(())
    }

    /// A folder's layers can be mounted only once, and two sets of them could not both be applied.
    fn check_is_kept_once(&self, folder: &Path) -> Result<()> {
        for (other, role) in self.host_layouts.iter().flat_map(|layout| &layout.kept) {
            let overlaps = folder.starts_with(other) || other.starts_with(folder);
            if overlaps && *role == KeptRole::Granted {
                return Err(Error::KeptTwice(other.clone(), folder.into()));
            }
        }
        Ok(())
    }
}

/// A grant above a home, `/tmp` or `/run` does not reach into it in any other sandbox either.
fn hide_replaced_folders(layout: &mut Layout, replaced: &Layout, grants: &Grants) {
    for Entry { path, view, .. } in replaced.entries() {
        let is_below_a_grant = grants.paths().any(|top| path.starts_with(top));
        if view.is_tmpfs() && is_below_a_grant && !grants.contains(path) {
            layout.hide(path);
        }
    }
}
