//! Pairs each path that a workspace has touched with what the host has there, and what it had.
//!
//! The work follows the size of the layers. The host is listed only where they hide a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::file_clock::Timestamp;

use super::fingerprint::git_digest;
use super::host_refs::HostRefs;
use super::original::{MAX_HASHED_BYTES, Original, Originals, State};
use super::stored::{Stored, StoredFolder};
use crate::error::Result;
use crate::files::{Kind, Node, Tree, attributes, content};
use crate::store::{RunMarker, Workspace};

/// One run's end hashes this many bytes of the host's files, so that it stays quick.
const HASH_ALLOWANCE: u64 = 64 << 20;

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

    pub(crate) fn is_new_a_folder(&self) -> bool {
        self.new.is_some_and(|stored| stored.node.is_folder())
    }

    pub(crate) fn is_host_a_folder(&self) -> bool {
        self.host.is_some_and(|node| node.is_folder())
    }

    fn hides_host(&self) -> bool {
        self.new.is_none_or(|stored| stored.hides_host)
    }
}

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
        let marker = RunMarker::read(&workspace.folder)?;
        let run_start = marker.map(|marker| marker.started).unwrap_or_default();
        comparison.find_originals(run_start, workspace)?;
        Ok(Some(comparison))
    }

    /// A mounted overlay does not notice a folder that `apply` has added to the host. If a command
    /// then deletes an applied file in it, the overlay leaves no whiteout.
    fn add_missing_whiteouts(&mut self) {
        let entries = &mut self.stored.entries;
        for (path, original) in &self.saved_originals.0 {
            if original.was_applied_live
                && !entries.contains_key(path)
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
            if self.pairs.get(parent).is_none_or(Pair::is_host_a_folder) {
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

    /// Gives each pair its record. A path that has none was first changed since `run_start`.
    fn find_originals(&mut self, run_start: Timestamp, workspace: &Workspace) -> Result<()> {
        let has_deletions = self.pairs.iter().any(|pair| pair.new.is_none());
        let mut allowance = HASH_ALLOWANCE;
        // This says of each pair whether the host's entries below it were recorded earlier.
        let mut was_listed = Vec::new();
        for position in 0..self.pairs.len() {
            let pair = &self.pairs[position];
            let is_below_listed = position > 0 && was_listed[pair.parent];
            let mut original = pair.original;
            if let Some(saved) = self.saved_originals.0.get(&pair.path) {
                original = *saved;
            } else if is_below_listed {
                (original.state, original.is_listed) = (State::Absent, true);
            } else if let Some(host) = &pair.host {
                workspace.progress.advance("comparing")?;
                if !has_changed_during_run(pair, host, run_start) {
                    let may_hash = host.size <= MAX_HASHED_BYTES.min(allowance);
                    allowance -= if may_hash { host.size } else { 0 };
                    original.state = State::of(&self.host, &pair.path, host, may_hash)?;
                    self.add_git_digest(&mut original, pair, run_start);
                }
            } else if has_deletions || !self.was_deleted_during_run(pair, run_start) {
                original.state = State::Absent;
                self.add_git_digest(&mut original, pair, run_start);
            }
            was_listed.push(original.is_listed && pair.hides_host());
            original.is_listed = pair.hides_host();
            self.pairs[position].original = original;
        }
        Ok(())
    }

    fn add_git_digest(&self, original: &mut Original, pair: &Pair, run_start: Timestamp) {
        if pair.is_new_a_folder() || pair.is_host_a_folder() {
            return;
        }
        match self.host_refs.value(&self.host, &pair.path) {
            Ok(Some(value)) if value.packed_at >= Some(run_start) => {
                original.state = State::Unknown
            }
            Ok(Some(value)) => original.git_digest = Some(value.digest),
            _ => original.git_digest = git_digest(&self.host, &pair.path).unwrap_or(None),
        }
    }

    /// Returns whether the overlay copied a file that the host no longer has. A renamed file looks
    /// the same, so this can only tell in a workspace that has deleted nothing.
    fn was_deleted_during_run(&self, pair: &Pair, run_start: Timestamp) -> bool {
        let parent = self.pairs[pair.parent].host;
        if parent.is_none_or(|parent| parent.changed >= run_start)
            && let Some(stored) = &pair.new
            && stored.node.kind == Kind::File
            && !stored.node.has_other_names
            && let Ok(Some(file)) = self.stored.tree_of(stored).open_file(&pair.path)
        {
            return attributes::was_copied_up(file);
        }
        false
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

    /// Returns whether the workspace has what the host had, as after a mere `touch`.
    pub(crate) fn is_only_touched(&self, pair: &Pair) -> Result<bool> {
        let Some(stored) = &pair.new else {
            return Ok(self.is_needless_whiteout(pair));
        };
        let tree = self.stored.tree_of(stored);
        pair.original.state.matches(tree, &pair.path, &stored.node)
    }

    /// Deleting a file that only the base layer has leaves a whiteout too.
    pub(crate) fn is_needless_whiteout(&self, pair: &Pair) -> bool {
        pair.new.is_none()
            && pair.original.state == State::Absent
            && !self.pairs[pair.parent].hides_host()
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
            && !pair.is_host_a_folder()
            && let Some(now) = self.host_refs.value(&self.host, &pair.path)?
        {
            return Ok(now.digest != original);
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
            git_digest: None,
            was_applied_live: pair.original.was_applied_live || is_live,
            ..pair.original
        };
        if let Some(stored) = &pair.new {
            // The workspace's file is read where possible, since the host's may have changed again.
            let tree = self.stored.tree_of(stored);
            let is_hashed = stored.node.size <= MAX_HASHED_BYTES || stored.node.is_folder();
            original.git_digest = git_digest(tree, &pair.path)?;
            original.state = if is_whole && is_hashed {
                State::of(tree, &pair.path, &stored.node, true)?
            } else if let Some(host) = self.host.node(&pair.path)? {
                State::of(&self.host, &pair.path, &host, true)?
            } else {
                State::Unknown
            };
        }
        self.pairs[position].original = original;
        Ok(())
    }

    pub(crate) fn originals(&self) -> Originals {
        let records = self.pairs.iter();
        Originals(
            records
                .map(|pair| (pair.path.clone(), pair.original))
                .collect(),
        )
    }

    pub(crate) fn save_originals(&self, workspace: &Workspace) -> Result<()> {
        let originals = self.originals();
        if originals != self.saved_originals {
            originals.write(&workspace.make_upper_layer()?, self.number)?;
        }
        Ok(())
    }
}

fn has_changed_during_run(pair: &Pair, host: &Node, run_start: Timestamp) -> bool {
    if host.changed < run_start {
        return false;
    }
    // A change to a folder's entries sets both of its times, and those entries have own records.
    match pair.new_node() {
        Some(new) if new.is_folder() && host.is_folder() => {
            host.changed != host.modified && host.permissions() != new.permissions()
        }
        _ => true,
    }
}
