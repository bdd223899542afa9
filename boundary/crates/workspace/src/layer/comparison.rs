//! Pairs each path that a workspace has touched with what the host has there, and what it had.
//!
//! The work follows the size of the layers. The host is listed only where they hide a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::file_clock::Timestamp;

use super::fingerprint::{git_context, git_digest};
use super::host_refs::HostRefs;
use super::original::{MAX_HASHED_BYTES, Original, Originals, State};
use super::pair::Pair;
use super::recorder::Recorder;
use super::stored::{Stored, StoredFolder};
use crate::error::Result;
use crate::files::content::{self, Digest};
use crate::files::{Kind, Tree};
use crate::store::{RunMarker, Workspace};

/// One reviewed folder of a workspace, beside the host's.
pub(crate) struct Comparison {
    pub(crate) number: usize,
    pub(crate) stored: StoredFolder,
    pub(crate) host: Tree,
    /// Each folder comes right before what is in it.
    pub(crate) pairs: Vec<Pair>,
    host_refs: HostRefs,
    /// The records as they are on disk.
    saved_originals: Originals,
}

impl Comparison {
    /// Returns `None` if the host no longer has the folder.
    pub(crate) fn read(workspace: &Workspace, number: usize) -> Result<Option<Self>> {
        let Some(host) = Tree::open(&workspace.manifest.folders[number].path)? else {
            return Ok(None);
        };
        let marker = RunMarker::read(&workspace.folder)?;
        let run_start = marker.map(|marker| marker.started).unwrap_or_default();
        Self::read_against(host, workspace, number, run_start).map(Some)
    }

    /// Compares the image's `/` with `image`, which no run can have changed.
    pub(crate) fn read_image(workspace: &Workspace, number: usize, image: Tree) -> Result<Self> {
        Self::read_against(image, workspace, number, (i64::MAX, 0))
    }

    fn read_against(
        host: Tree,
        workspace: &Workspace,
        number: usize,
        run_start: Timestamp,
    ) -> Result<Self> {
        let (upper, base) = (workspace.upper_layer()?, workspace.base_layer()?);
        let progress = &workspace.progress;
        let mut comparison = Self {
            number,
            stored: StoredFolder::read(upper.as_ref(), base.as_ref(), number, progress)?,
            host,
            pairs: Vec::new(),
            host_refs: HostRefs::default(),
            saved_originals: Originals::read(upper.iter().chain(&base), number)?,
        };
        comparison.add_missing_whiteouts();
        comparison.pair_up(workspace)?;
        let recorder = Recorder {
            pairs: &comparison.pairs,
            stored: &comparison.stored,
            host: &comparison.host,
            host_refs: &comparison.host_refs,
            saved: &comparison.saved_originals,
            run_start,
        };
        let originals = recorder.originals(progress)?;
        for (pair, original) in comparison.pairs.iter_mut().zip(originals) {
            pair.original = original;
        }
        Ok(comparison)
    }

    /// A mounted overlay does not notice a folder that `apply` has added to the host. If a command
    /// then deletes an applied file in it, the overlay leaves no whiteout.
    fn add_missing_whiteouts(&mut self) {
        let entries = &mut self.stored.entries;
        for path in self.saved_originals.paths_applied_live() {
            if !entries.contains_key(path)
                && let Some(parent) = path.parent().and_then(|parent| entries.get(parent))
                && !parent.hides_host
            {
                entries.insert(path.clone(), Stored::WHITEOUT);
            }
        }
    }

    fn pair_up(&mut self, workspace: &Workspace) -> Result<()> {
        let mut pending: BTreeMap<PathBuf, Stored> = self.stored.entries.clone();
        let mut open_folders: Vec<usize> = Vec::new();
        while let Some((path, stored)) = pending.pop_first() {
            workspace.progress.advance("comparing")?;
            let parent_length = path.parent().map(|parent| parent.as_os_str().len());
            while let Some(&last) = open_folders.last()
                && Some(self.pairs[last].path.as_os_str().len()) != parent_length
            {
                open_folders.pop();
            }
            let parent = open_folders.last().copied().unwrap_or(0);
            let mut host = None;
            if self.pairs.get(parent).is_none_or(Pair::is_folder_on_host) {
                host = self.host.node(&path)?;
            }
            if stored.hides_host && host.is_some_and(|node| node.is_folder()) {
                for name in self.host.list(&path)? {
                    pending.entry(path.join(name)).or_insert(Stored::WHITEOUT);
                }
            }
            open_folders.push(self.pairs.len());
            self.pairs.push(Pair {
                path,
                parent,
                new: Some(stored).filter(|stored| stored.node.kind != Kind::Whiteout),
                host,
                original: Original::default(),
            });
        }
        Ok(())
    }

    pub(crate) fn find(&self, path: &Path) -> Option<usize> {
        let found = self.pairs.binary_search_by(|pair| (*pair.path).cmp(path));
        found.ok()
    }

    /// Returns whether the host has exactly what the workspace has.
    pub(crate) fn is_same_on_host(&self, pair: &Pair) -> Result<bool> {
        let (Some(stored), Some(host)) = (&pair.new, &pair.host) else {
            return Ok(pair.new.is_none() && pair.host.is_none());
        };
        let (new, path, tree) = (&stored.node, &pair.path, self.stored.tree_of(stored));
        if (new.kind, new.permissions()) != (host.kind, host.permissions()) {
            return Ok(false);
        }
        match new.kind {
            Kind::Link => Ok(tree.read_link(path)? == self.host.read_link(path)?),
            Kind::File if new.size != host.size => Ok(false),
            Kind::File => match (tree.open_file(path)?, self.host.open_file(path)) {
                (Some(first), Ok(Some(second))) => Ok(content::is_same(&first, &second, new.size)
                    .step_with(|| self.host.step("compare", path))?),
                _ => Ok(false),
            },
            _ => Ok(true),
        }
    }

    /// Reads the workspace's file, unless there is none or it has over `limit` bytes.
    pub(crate) fn read_new(&self, pair: &Pair, limit: u64) -> Result<Option<Vec<u8>>> {
        match &pair.new {
            Some(stored) => self.stored.tree_of(stored).read(&pair.path, limit),
            None => Ok(None),
        }
    }

    /// Returns a digest of the host's ref at this path, if the path can name one.
    pub(crate) fn ref_on_host(&self, path: &Path) -> Result<Option<Digest>> {
        Ok(self
            .host_refs
            .value(&self.host, path)?
            .map(|value| value.digest))
    }

    /// Returns whether the workspace has what the host had, as after a mere `touch`.
    pub(crate) fn is_unchanged_copy(&self, pair: &Pair) -> Result<bool> {
        let Some(stored) = &pair.new else {
            return Ok(self.is_in_needless_whiteout(pair));
        };
        let tree = self.stored.tree_of(stored);
        Ok(pair
            .original
            .state
            .matches(tree, &pair.path, &stored.node)?
            || self.is_refreshed_index(pair)?)
    }

    /// Returns whether this is an unchanged copy of a file that the host has changed since.
    pub(crate) fn is_stale_copy(&self, pair: &Pair) -> Result<bool> {
        let Some(unchanged_at) = pair.original.unchanged_at else {
            return Ok(false);
        };
        Ok(pair.host.is_none_or(|host| host.changed != unchanged_at)
            && self.is_unchanged_copy(pair)?)
    }

    /// Marks the unchanged copies among the files that were written since this time.
    pub(crate) fn note_unchanged_copies(&mut self, since: Timestamp) -> Result<()> {
        for position in 0..self.pairs.len() {
            let pair = &self.pairs[position];
            if !pair
                .new_node()
                .is_some_and(|new| new.has_content() && new.changed >= since)
            {
                continue;
            }
            let mut unchanged_at = None;
            if self.is_unchanged_copy(pair)? {
                // No file has the time zero, so a copy that is stale already is found too.
                let current = pair
                    .host
                    .filter(|_| self.has_host_changed(pair).is_ok_and(|it| !it));
                unchanged_at = Some(current.map(|host| host.changed).unwrap_or_default());
            }
            self.pairs[position].original.unchanged_at = unchanged_at;
        }
        Ok(())
    }

    /// Deleting a file that only the base layer has leaves a whiteout too.
    pub(crate) fn is_in_needless_whiteout<'a>(&'a self, mut pair: &'a Pair) -> bool {
        while pair.new.is_none() && pair.original.state == State::Absent {
            pair = &self.pairs[pair.parent];
            if !pair.hides_host() {
                return true;
            }
        }
        false
    }

    /// Returns whether this is a repository's index, in which git has only refreshed the times.
    pub(crate) fn is_refreshed_index(&self, pair: &Pair) -> Result<bool> {
        if let (Some(stored), Some(original)) = (&pair.new, pair.original.git_digest)
            && pair.path.ends_with("index")
            && self.host.has(pair.path.with_file_name("HEAD"))?
        {
            return Ok(git_digest(self.stored.tree_of(stored), &pair.path)? == Some(original));
        }
        Ok(false)
    }

    pub(crate) fn has_host_changed(&self, pair: &Pair) -> Result<bool> {
        if let Some(original) = pair.original.git_digest
            && !pair.is_folder_on_host()
            && let Some(now) = self.ref_on_host(&pair.path)?
        {
            return Ok(now != original);
        }
        match (&pair.host, pair.original.state) {
            (Some(host), state) => Ok(!state.matches(&self.host, &pair.path, host)?),
            // Nothing can be lost where a folder is gone, and an `apply` may have removed it.
            (None, State::Absent | State::Folder { .. }) => Ok(false),
            (None, _) => Ok(true),
        }
    }

    /// Notes that the host now has the change at this position. `is_whole` is false if it has only
    /// a part of the workspace's file.
    pub(crate) fn note_applied(
        &mut self,
        position: usize,
        is_whole: bool,
        is_live: bool,
    ) -> Result<()> {
        let pair = &self.pairs[position];
        let mut original = Original {
            state: State::Absent,
            children_are_recorded: pair.original.children_are_recorded,
            was_applied_live: pair.original.was_applied_live || is_live,
            ..Original::default()
        };
        if let Some(stored) = &pair.new {
            // The workspace's file is read where possible, since the host's may have changed again.
            let (path, node) = (&pair.path, &stored.node);
            let mut source = self.stored.tree_of(stored);
            original.state = State::of(source, path, node, true)?;
            let is_hashed = node.size <= MAX_HASHED_BYTES;
            let is_as_applied = is_whole && is_hashed && source.node(path)? == Some(*node);
            if !is_as_applied && !node.is_folder() {
                source = &self.host;
                original.state = match source.node(path)? {
                    Some(host) => State::of(source, path, &host, true)?,
                    None => State::Unknown,
                };
            }
            original.git_digest = git_digest(source, path)?;
            let context = if path.ends_with("index") {
                &self.host
            } else {
                source
            };
            original.git_context = git_context(context, path)?;
        }
        self.pairs[position].original = original;
        Ok(())
    }

    pub(crate) fn save_originals(&self, workspace: &Workspace) -> Result<()> {
        self.save_originals_except(workspace, &BTreeSet::new())
    }

    pub(crate) fn save_originals_except(
        &self,
        workspace: &Workspace,
        gone: &BTreeSet<&Path>,
    ) -> Result<()> {
        let mut originals = Originals::default();
        for pair in &self.pairs {
            if !gone.contains(pair.path.as_path()) {
                originals.insert(pair.path.clone(), pair.original.clone());
            }
        }
        if originals != self.saved_originals {
            originals.write(&workspace.make_upper_layer()?, self.number)?;
        }
        Ok(())
    }
}
