//! Works out what the host had at the paths that have no record yet.
//!
//! Such a path was first changed in the last run. Whatever the host has there now is what the
//! command saw, unless the times show that the host has changed it since the run began.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use boundary_sys::file_clock::Timestamp;

use super::fingerprint::{git_context, git_digest};
use super::host_refs::HostRefs;
use super::original::{MAX_HASHED_BYTES, Original, Originals, State};
use super::pair::Pair;
use super::stored::StoredFolder;
use crate::error::Result;
use crate::files::{Kind, Node, Tree, attributes};
use crate::progress::Progress;

/// One run's end hashes this many bytes of the host's files, so that it stays quick.
const HASH_ALLOWANCE: u64 = 64 << 20;

pub(super) struct Recorder<'a> {
    pub(super) pairs: &'a [Pair],
    pub(super) stored: &'a StoredFolder,
    pub(super) host: &'a Tree,
    pub(super) host_refs: &'a HostRefs,
    pub(super) saved: &'a Originals,
    pub(super) run_start: Timestamp,
}

/// What a folder implies for the paths in it that have no record.
#[derive(Clone, Copy, PartialEq)]
enum Unrecorded {
    AsTheHostHasIt,
    /// All that the host had in the folder was recorded earlier.
    WasAbsent,
    /// The host moved the folder here during the run, which changes no time of what is in it.
    IsUnknown,
}

/// What is known of the paths that the workspace has deleted.
#[derive(Default)]
struct Deletions<'a> {
    parents: BTreeSet<usize>,
    names: BTreeSet<Option<&'a OsStr>>,
    modification_times: BTreeSet<Timestamp>,
}

impl Recorder<'_> {
    /// Returns the record of each pair.
    pub(super) fn originals(&self, progress: &Progress) -> Result<Vec<Original>> {
        let mut deletions = Deletions::default();
        for pair in self.pairs.iter().filter(|pair| pair.new.is_none()) {
            deletions.parents.insert(pair.parent);
            deletions.names.insert(pair.path.file_name());
            deletions
                .modification_times
                .extend(pair.host.map(|host| host.modified));
        }
        let mut allowance = HASH_ALLOWANCE;
        let (mut originals, mut implied) = (Vec::new(), Vec::new());
        for pair in self.pairs {
            progress.advance("comparing")?;
            let by_parent = *implied
                .get(pair.parent)
                .unwrap_or(&Unrecorded::AsTheHostHasIt);
            let mut original = match (self.saved.get(&pair.path), by_parent, &pair.host) {
                (Some(saved), ..) => saved.clone(),
                (None, Unrecorded::WasAbsent, _) => Original {
                    state: State::Absent,
                    children_are_recorded: true,
                    ..Original::default()
                },
                (None, Unrecorded::IsUnknown, Some(_)) => Original::default(),
                (None, _, Some(host)) => self.of_present(pair, host, &mut allowance)?,
                (None, _, None) if self.was_deleted_by_host(pair, &deletions) => {
                    Original::default()
                }
                (None, _, None) => self.with_git_details(pair, State::Absent),
            };
            implied.push(if original.children_are_recorded && pair.hides_host() {
                Unrecorded::WasAbsent
            } else if by_parent == Unrecorded::IsUnknown || self.was_moved_by_host(pair) {
                Unrecorded::IsUnknown
            } else {
                Unrecorded::AsTheHostHasIt
            });
            original.children_are_recorded = pair.hides_host();
            originals.push(original);
        }
        Ok(originals)
    }

    fn of_present(&self, pair: &Pair, host: &Node, allowance: &mut u64) -> Result<Original> {
        let has_changed = match pair.new_node() {
            // The entries of a folder have their own records, so only its mode counts.
            Some(new) if new.is_folder() && host.is_folder() => {
                self.was_moved_by_host(pair) && host.permissions() != new.permissions()
            }
            _ => host.changed >= self.run_start || self.saved.are_lost,
        };
        if has_changed {
            return Ok(Original::default());
        }
        let may_hash = host.size <= MAX_HASHED_BYTES.min(*allowance);
        if may_hash {
            *allowance -= host.size;
        }
        let state = State::of(self.host, &pair.path, host, may_hash)?;
        Ok(self.with_git_details(pair, state))
    }

    fn with_git_details(&self, pair: &Pair, state: State) -> Original {
        let mut original = Original {
            state,
            ..Original::default()
        };
        if pair.is_folder_in_workspace() || pair.is_folder_on_host() {
            return original;
        }
        match self.host_refs.value(self.host, &pair.path) {
            Ok(Some(value)) if value.packed_at >= Some(self.run_start) => {
                return Original::default();
            }
            Ok(Some(value)) => original.git_digest = Some(value.digest),
            _ => {
                original.git_digest = git_digest(self.host, &pair.path).unwrap_or(None);
                original.git_context = git_context(self.host, &pair.path).unwrap_or(None);
            }
        }
        original
    }

    /// A change to a folder's entries sets both of its times. A rename or a `chmod` sets only one.
    fn was_moved_by_host(&self, pair: &Pair) -> bool {
        pair.host
            .is_some_and(|host| host.changed != host.modified && self.has_host_changed_folder(pair))
    }

    /// Our own `apply` changes the times of folders too, and does not count.
    fn has_host_changed_folder(&self, pair: &Pair) -> bool {
        let is_newer = |host: Node| host.is_folder() && host.changed >= self.run_start;
        let saved = self.saved.get(&pair.path);
        pair.host.is_some_and(is_newer) && !saved.is_some_and(|it| it.was_applied_live)
    }

    /// Returns whether the overlay copied a file that the host no longer has. A file that the
    /// command renamed looks the same, so none counts that may have come from a deleted path.
    fn was_deleted_by_host(&self, pair: &Pair, deletions: &Deletions) -> bool {
        let parent = &self.pairs[pair.parent];
        let may_have_lost_entries = match parent.host {
            Some(_) => self.has_host_changed_folder(parent),
            None => deletions.parents.is_empty(),
        };
        if may_have_lost_entries
            && let Some(stored) = &pair.new
            && stored.node.kind == Kind::File
            && !stored.node.has_other_names
            && !deletions.parents.contains(&pair.parent)
            && !deletions.names.contains(&pair.path.file_name())
            && !deletions.modification_times.contains(&stored.node.modified)
            && let Ok(Some(file)) = self.stored.tree_of(stored).open_file(&pair.path)
        {
            return attributes::was_copied_up(file);
        }
        false
    }
}
