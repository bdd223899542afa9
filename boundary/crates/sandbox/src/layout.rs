//! The plan of a sandbox's file system: a list of what the command finds at which path.
//!
//! A layout is plain data, and nothing here makes a system call. A path that no entry covers shows
//! the host's file, read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::KeptRole;
use crate::repository_plan::RepositoryPlan;

/// What the command finds at a path.
///
/// `Hidden`, `Sealed` and `Pinned` only restrict what the outer entries have put at the path, so
/// they can never reveal anything. They have no effect if nothing is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// The host's file or folder, which can be changed.
    Writable,
    /// The host's file or folder, which cannot be changed.
    ReadOnly,
    /// The host's device, which can be used but not changed.
    Device,
    Overlay(Overlay),
    /// A new folder that every user can write to, like `/tmp`.
    SharedTmpfs,
    /// A new, writable folder that belongs to the command's user.
    PrivateTmpfs,
    /// A new, read-only folder that holds only the entries below it.
    ReadOnlyTmpfs,
    /// A new instance of `devpts`, which has none of the host's terminals.
    Devpts,
    /// A new file with this content. It has no effect outside the new folders.
    File(Vec<u8>),
    /// A read-only file with this content covers the host's file.
    Replaced(Vec<u8>),
    /// A folder that is created if nothing is at the path.
    Folder,
    /// A new symbolic link with this target.
    Link(PathBuf),
    /// An empty, read-only file or folder covers the path.
    Hidden,
    /// The path becomes read-only.
    Sealed,
    /// The path becomes a mount point, which cannot be renamed or removed.
    Pinned,
}

impl View {
    /// Returns whether this is a new folder, in which the host's files do not show.
    pub(crate) fn is_tmpfs(&self) -> bool {
        matches!(
            self,
            Self::SharedTmpfs | Self::PrivateTmpfs | Self::ReadOnlyTmpfs
        )
    }

    /// Returns whether this only restricts what another entry has put at the path.
    pub(crate) fn is_cover(&self) -> bool {
        matches!(self, Self::Hidden | Self::Sealed | Self::Pinned)
    }

    pub(crate) fn is_link(&self) -> bool {
        matches!(self, Self::Link(_))
    }
}

/// A folder of the host that can be written to, but whose changes do not reach the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Overlay {
    /// The real path of the host's folder.
    pub(crate) source: PathBuf,
    /// The files with these names are removed from the overlay.
    pub(crate) excluded: &'static [&'static str],
    pub(crate) purpose: Purpose,
    /// This is true if only a copy of the folder's own files shows, with empty subfolders. It is
    /// for a folder that has mounts below it, which only the host's root may overlay.
    pub(crate) is_shallow_copy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The configuration asks for the overlay. For any other, a read-only folder will do.
    Granted,
    Toolchain,
    /// The overlay only keeps the host's later changes from removing our mounts.
    Detaching,
}

impl Overlay {
    pub(crate) fn new(source: impl Into<PathBuf>, purpose: Purpose) -> Self {
        Self {
            source: source.into(),
            excluded: &[],
            purpose,
            is_shallow_copy: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) view: View,
    /// This is the host's path, if the entry was planned there and then moved to `path`.
    pub(crate) moved_from: Option<PathBuf>,
}

impl Entry {
    pub(crate) fn new(path: impl Into<PathBuf>, view: View) -> Self {
        Self {
            path: path.into(),
            view,
            moved_from: None,
        }
    }

    pub(crate) fn host_path(&self) -> &Path {
        self.moved_from.as_ref().unwrap_or(&self.path)
    }
}

/// The overlay that is the `/` of an image.
#[derive(Clone, Debug)]
pub(crate) struct ImageLayout {
    /// The real paths of the image's layers. The uppermost comes first.
    pub(crate) layers: Vec<PathBuf>,
    /// These files and folders lie in one more layer above those, which is made for each run.
    pub(crate) additions: Vec<Entry>,
    /// What these match is hidden. They are matched once the overlay is the root, because only then
    /// do its links, a workspace's changes and its users' closed folders look as they do to a command.
    pub(crate) hidden_globs: Vec<PathBuf>,
    /// No match may hide this working directory.
    pub(crate) cwd: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Of two entries at one path, the later one wins.
    entries: Vec<Entry>,
    /// The positions in `entries` for each path, which keep a lookup from reading the whole list.
    positions: BTreeMap<PathBuf, Vec<usize>>,
    pub(crate) repositories: RepositoryPlan,
    pub(crate) has_workspace: bool,
    /// If this is set, a path that no entry covers shows the image's file, and is writable.
    pub(crate) image: Option<ImageLayout>,
    /// The folders that a workspace keeps. At each, only one entry mounts anything.
    pub(crate) kept: BTreeMap<PathBuf, KeptRole>,
    /// These tell the user what a tool will miss in the sandbox.
    pub(crate) warnings: Vec<String>,
}

impl Layout {
    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn add(&mut self, path: impl Into<PathBuf>, view: View) {
        self.add_entry(Entry::new(path, view));
    }

    pub(crate) fn add_entry(&mut self, entry: Entry) {
        let positions = self.positions.entry(entry.path.clone()).or_default();
        positions.push(self.entries.len());
        self.entries.push(entry);
    }

    /// Returns a copy of all that mounting needs.
    pub(crate) fn copy_for_mounting(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            positions: self.positions.clone(),
            repositories: RepositoryPlan {
                unreadable: self.repositories.unreadable.clone(),
                ..RepositoryPlan::default()
            },
            has_workspace: self.has_workspace,
            image: self.image.clone(),
            kept: self.kept.clone(),
            warnings: self.warnings.clone(),
        }
    }

    /// Returns whether some of the host's paths lead elsewhere in the sandbox, or nowhere.
    pub(crate) fn has_moved_entries(&self) -> bool {
        self.image.is_some() || self.entries.iter().any(|entry| entry.moved_from.is_some())
    }

    /// Removes the entries at exactly this path.
    pub(crate) fn remove(&mut self, path: &Path) {
        self.retain(|_, entry| entry.path != path);
    }

    /// Keeps the entries for which `is_wanted`, given the position and the entry, returns true.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(usize, &Entry) -> bool) {
        let entries = std::mem::take(&mut self.entries).into_iter().enumerate();
        let wanted = entries.filter(|(position, entry)| is_wanted(*position, entry));
        self.entries = wanted.map(|(_, entry)| entry).collect();
        self.renumber();
    }

    pub(crate) fn replace_view(&mut self, position: usize, view: View) {
        self.entries[position].view = view;
    }

    fn renumber(&mut self) {
        self.positions.values_mut().for_each(Vec::clear);
        for (position, entry) in self.entries.iter().enumerate() {
            if let Some(positions) = self.positions.get_mut(&entry.path) {
                positions.push(position);
            }
        }
    }

    /// Returns the views of the entries at exactly this path. The one that wins comes first.
    pub(crate) fn views_at(&self, path: &Path) -> impl Iterator<Item = &View> + use<'_> {
        let positions = self.positions.get(path).into_iter().flatten();
        positions
            .rev()
            .map(|&position| &self.entries[position].view)
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Hides a path and pins its parent, so that the command cannot put another file in its place.
    pub(crate) fn hide(&mut self, path: &Path) {
        self.pin_parent(path);
        self.add(path, View::Hidden);
    }

    /// Seals a path and pins its parent, so that the command cannot put another file in its place.
    pub(crate) fn seal(&mut self, path: &Path) {
        self.pin_parent(path);
        self.add(path, View::Sealed);
    }

    /// Pins a path and each folder above it that the command could otherwise rename.
    pub(crate) fn pin(&mut self, path: &Path) {
        for folder in path.ancestors() {
            // A folder that has an entry is a mount point already.
            if self.is_below_writable_entry(folder) && !self.has_entry(folder) {
                self.add(folder, View::Pinned);
            }
        }
    }

    fn pin_parent(&mut self, path: &Path) {
        if let Some(parent) = path.parent() {
            self.pin(parent);
        }
    }

    fn is_below_writable_entry(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|folder| self.views_at(folder).any(|view| *view == View::Writable))
    }

    /// Returns whether the path lies in a writable part of the host, be it sealed there or not.
    pub(crate) fn is_writable_on_host(&self, path: &Path) -> bool {
        let is_passed_over =
            |view: &View| matches!(view, View::Pinned | View::Sealed | View::Link(_));
        let mut views = path.ancestors().flat_map(|folder| self.views_at(folder));
        views.find(|view| !is_passed_over(view)) == Some(&View::Writable)
    }

    /// Returns whether a change at this path can reach the host, at once or through a workspace.
    pub(crate) fn can_be_changed(&self, path: &Path) -> bool {
        match self.view_of(path) {
            Some(View::Overlay(overlay)) => {
                self.has_workspace && overlay.purpose == Purpose::Granted
            }
            view => view == Some(&View::Writable),
        }
    }

    /// Returns whether there is an entry other than a link at exactly this path.
    pub(crate) fn has_entry(&self, path: &Path) -> bool {
        self.views_at(path).any(|view| !view.is_link())
    }

    /// Returns the view of the innermost entry that contains this path. Pins do not count.
    pub(crate) fn view_of(&self, path: &Path) -> Option<&View> {
        path.ancestors()
            .find_map(|folder| self.views_at(folder).find(|view| **view != View::Pinned))
    }

    /// Puts outer paths first and links last. The sort is stable, so the later entry still wins.
    pub(crate) fn sort_for_mounting(&mut self) {
        self.entries
            .sort_by_cached_key(|entry| (entry.view.is_link(), entry.path.components().count()));
        self.renumber();
    }
}
