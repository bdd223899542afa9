//! Turns changes into the pairs of files of which a patch consists, and finds the exact renames.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use crate::error::Result;
use crate::files::content::{Digest, digest};
use crate::files::{Kind, Node};
use crate::review::{Change, Review};

/// Each side of a file is held in memory, so the patch only mentions one that is larger than this.
/// Its lines are not counted either, and a move shows as a deletion and an addition.
pub(super) const MAX_FILE_BYTES: u64 = 128 << 20;

/// A file or a link, before or after a change.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    change: &'a Change,
    pub(super) node: Node,
}

impl Side<'_> {
    pub(super) fn git_mode(self) -> &'static str {
        match self.node.kind {
            Kind::Link => "120000",
            _ if self.node.mode & 0o100 != 0 => "100755",
            _ => "100644",
        }
    }
}

/// At least one of the sides is there.
pub(super) struct FilePair<'a> {
    pub(super) old: Option<Side<'a>>,
    pub(super) new: Option<Side<'a>>,
}

impl FilePair<'_> {
    pub(super) fn path(&self) -> &Path {
        path_of(self.new.or(self.old))
    }

    pub(super) fn old_path(&self) -> &Path {
        path_of(self.old.or(self.new))
    }

    pub(super) fn is_rename(&self) -> bool {
        self.old_path() != self.path()
    }

    /// Returns the old and the new bytes, or `None` if either side has over `limit`.
    pub(super) fn contents(
        &self,
        review: &Review,
        limit: u64,
    ) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let (mut old, mut new) = (Some(Vec::new()), Some(Vec::new()));
        if let Some(side) = self.old {
            old = review.old_content(side.change, limit)?;
        }
        if let Some(side) = self.new {
            new = review.new_content(side.change, limit)?;
        }
        Ok(old.zip(new))
    }
}

fn path_of(side: Option<Side<'_>>) -> &Path {
    match side {
        Some(side) => &side.change.shown_path,
        None => Path::new(""),
    }
}

pub(super) fn file_pairs(review: &Review) -> Result<Vec<FilePair<'_>>> {
    let mut pairs = Vec::new();
    for change in review.changes.iter().filter(|change| !change.is_git_data()) {
        let side = |node: Option<Node>| {
            let node = node.filter(Node::has_content)?;
            Some(Side { change, node })
        };
        match (side(change.old), side(change.new)) {
            (None, None) => {}
            // Git writes a file that becomes a link, or the reverse, as two patches.
            (Some(old), Some(new)) if old.node.kind != new.node.kind => {
                for (old, new) in [(Some(old), None), (None, Some(new))] {
                    pairs.push(FilePair { old, new });
                }
            }
            (old, new) => pairs.push(FilePair { old, new }),
        }
    }
    join_renames(review, &mut pairs)?;
    Ok(pairs)
}

/// Joins each added file with a deleted one that has the same content.
fn join_renames(review: &Review, pairs: &mut Vec<FilePair>) -> Result<()> {
    let is_candidate = |side: &Side| side.node.kind == Kind::File && side.node.size > 0;
    let (mut deleted, mut added) = (Vec::new(), Vec::new());
    for (position, pair) in pairs.iter().enumerate() {
        match (pair.old.filter(is_candidate), pair.new.filter(is_candidate)) {
            (Some(old), _) if old.change.new.is_none() => deleted.push((position, old)),
            (_, Some(new)) if new.change.old.is_none() => added.push((position, new)),
            _ => {}
        }
    }
    let sizes =
        |sides: &[(usize, Side)]| BTreeSet::from_iter(sides.iter().map(|(_, it)| it.node.size));
    let shared_sizes = &sizes(&deleted) & &sizes(&added);

    let mut sources: BTreeMap<Digest, VecDeque<usize>> = BTreeMap::new();
    for (position, side) in deleted {
        if shared_sizes.contains(&side.node.size)
            && let Some(bytes) = review.old_content(side.change, MAX_FILE_BYTES)?
        {
            sources
                .entry(digest(&bytes))
                .or_default()
                .push_back(position);
        }
    }
    for (position, side) in added {
        if shared_sizes.contains(&side.node.size)
            && let Some(bytes) = review.new_content(side.change, MAX_FILE_BYTES)?
            && let Some(source) = sources
                .get_mut(&digest(&bytes))
                .and_then(VecDeque::pop_front)
        {
            pairs[position].old = pairs[source].old.take();
        }
    }
    pairs.retain(|pair| pair.old.is_some() || pair.new.is_some());
    Ok(())
}
