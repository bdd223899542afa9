//! Merges refs one by one. Git keeps each in a file of its own or in `packed-refs`, and moves them
//! between the two, so neither file alone tells whether a ref has moved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use boundary_git::packed_refs::{self, PackedRefs};

use super::change::Details;
use super::verdict::Verdict;
use crate::error::Result;
use crate::files::content::{Digest, digest};
use crate::layer::{Comparison, MAX_LOOSE_BYTES, MAX_PACKED_BYTES, Pair};

pub(super) struct RefMerge {
    git_folder: PathBuf,
    /// The workspace's own packed refs, if it has any.
    packed: Option<PackedRefs>,
}

/// What one ref is on each side. A ref that does not exist has the digest of no bytes.
struct Values {
    original: Option<Digest>,
    in_workspace: Digest,
    on_host: Digest,
}

impl Values {
    fn has_moved(&self) -> bool {
        Some(self.in_workspace) != self.original && self.in_workspace != self.on_host
    }

    fn is_conflict(&self) -> bool {
        self.on_host != self.original.unwrap_or(digest_of(None))
    }
}

impl RefMerge {
    pub(super) fn read(comparison: &Comparison, git_folder: &Path) -> Result<Self> {
        let mut text = None;
        if let Some(position) = comparison.find(&git_folder.join("packed-refs")) {
            let pair = &comparison.pairs[position];
            if !comparison.is_unchanged_copy(pair)? {
                text = comparison.read_new(pair, MAX_PACKED_BYTES)?;
            }
        }
        Ok(Self {
            git_folder: git_folder.into(),
            packed: text.map(|text| packed_refs::parse(&text)),
        })
    }

    fn packed_value(&self, name: &Path) -> Option<&Vec<u8>> {
        self.packed.as_ref()?.get(name)
    }

    /// Judges the file of one ref, which the workspace has written or deleted.
    pub(super) fn judge_loose(&self, comparison: &Comparison, pair: &Pair) -> Result<Verdict> {
        if comparison.is_unchanged_copy(pair)? {
            return Ok(Verdict::Skipped);
        }
        let name = pair
            .path
            .strip_prefix(&self.git_folder)
            .unwrap_or(&pair.path);
        let loose = comparison.read_new(pair, MAX_LOOSE_BYTES)?;
        if pair.new.is_some() && loose.is_none() {
            return Ok(Verdict::Withheld("git would not accept it".into()));
        }
        let text = loose.as_ref().or(self.packed_value(name));
        let values = Values {
            original: pair.original.git_digest,
            in_workspace: digest_of(text),
            on_host: comparison
                .ref_on_host(&pair.path)?
                .unwrap_or(digest_of(None)),
        };
        if !values.has_moved() {
            return Ok(Verdict::Same);
        }
        if pair.new.is_none() && pair.host.is_none() {
            return Ok(match self.packed {
                Some(_) => Verdict::Same,
                None => {
                    Verdict::Withheld("the host has packed this ref since; delete it there".into())
                }
            });
        }
        Ok(Verdict::Apply(Details {
            is_conflict: comparison.has_host_changed(pair)?,
            git_folder: Some(self.git_folder.clone()),
            checked_content: loose,
            ..Details::default()
        }))
    }

    /// Judges `packed-refs`. The host's file gets only the refs that the workspace has moved.
    pub(super) fn judge_packed(&self, comparison: &Comparison, pair: &Pair) -> Result<Verdict> {
        let Some(packed) = &self.packed else {
            return Ok(Verdict::Skipped);
        };
        let on_host = comparison.host.read(&pair.path, MAX_PACKED_BYTES)?;
        if pair.host.is_some() && on_host.is_none() {
            return Ok(Verdict::Withheld("the host's is no plain file".into()));
        }
        let on_host = packed_refs::parse(&on_host.unwrap_or_default());
        let original = pair.original.git_context.as_deref().map(packed_refs::parse);
        let mut names = BTreeSet::from_iter(
            packed
                .keys()
                .chain(original.iter().flat_map(PackedRefs::keys)),
        );
        names.extend(on_host.keys());

        let (mut merged, mut is_conflict) = (on_host.clone(), false);
        for name in names {
            let path = self.git_folder.join(name);
            let mut values = Values {
                original: original.as_ref().map(|refs| digest_of(refs.get(name))),
                in_workspace: digest_of(packed.get(name)),
                on_host: comparison.ref_on_host(&path)?.unwrap_or(digest_of(None)),
            };
            match comparison
                .find(&path)
                .map(|position| &comparison.pairs[position])
            {
                // The workspace's own file decides this ref.
                Some(loose) if loose.new.is_some() && !loose.is_folder_in_workspace() => continue,
                Some(deleted) => values.original = deleted.original.git_digest.or(values.original),
                // With no original, this cannot be told from a ref that the host has added.
                None if original.is_none() && !packed.contains_key(name) => continue,
                None => {}
            }
            if values.has_moved() {
                is_conflict |= values.is_conflict();
                match packed.get(name) {
                    Some(value) => merged.insert(name.clone(), value.clone()),
                    None => merged.remove(name),
                };
            }
        }
        if merged == on_host && !is_conflict {
            return Ok(Verdict::Same);
        }
        Ok(Verdict::Apply(Details {
            is_conflict,
            git_folder: Some(self.git_folder.clone()),
            checked_content: Some(packed_refs::to_text(&merged)),
            ..Details::default()
        }))
    }
}

fn digest_of(value: Option<&Vec<u8>>) -> Digest {
    digest(value.map(Vec::as_slice).unwrap_or_default().trim_ascii())
}
