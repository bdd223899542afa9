//! Judges the paths that belong to git: those in a git folder, and each `.git` that is a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_git::harmless::is_valid_head;
use boundary_git::packed_refs;

use super::change::{Details, without_dots};
use super::git_config;
use super::git_folder::{Treatment, treatment_of};
use super::verdict::Verdict;
use crate::error::Result;
use crate::files::Kind;
use crate::layer::{
    Comparison, MAX_CONFIG_BYTES, MAX_LOOSE_BYTES, MAX_PACKED_BYTES, Pair, git_digest,
};

pub(super) const COULD_RUN_CODE: &str = "it could mislead git or make it run code";
const MAX_POINTER_BYTES: u64 = 4096;

#[derive(Clone)]
pub(super) struct GitFolder {
    /// The path in the kept folder.
    pub(super) path: PathBuf,
    pub(super) is_new: bool,
}

impl GitFolder {
    pub(super) fn judge(&self, comparison: &Comparison, pair: &Pair) -> Result<Verdict> {
        let relative = pair.path.strip_prefix(&self.path).unwrap_or(&pair.path);
        let is_folder = pair.new_node().or(pair.host).is_some_and(|n| n.is_folder());
        let treatment = treatment_of(relative, is_folder, self.is_new);
        let is_added = pair.host.is_none() && pair.new.is_some();
        if treatment == Treatment::Unlisted || (treatment == Treatment::OnlyAdded && !is_added) {
            return Ok(Verdict::Unlisted);
        }
        let verdict = Verdict::of_plain(comparison, pair)?;
        let Verdict::Apply(mut details) = verdict.clone() else {
            return Ok(verdict);
        };
        if pair.new_node().is_some_and(|new| new.kind == Kind::Link) {
            return Ok(verdict.leave(pair, COULD_RUN_CODE));
        }
        details.git_folder = Some(self.path.clone());
        match treatment {
            Treatment::Config => return self.judge_config(comparison, pair, details),
            Treatment::Carried if relative == Path::new("index") => {
                return judge_index(comparison, pair, details);
            }
            Treatment::Carried if relative == Path::new("packed-refs") => {
                details.is_conflict |= self.has_host_moved_a_packed_ref(comparison, pair)?;
            }
            Treatment::Head => match read_new(comparison, pair, MAX_POINTER_BYTES)? {
                Some(text) if is_valid_head(&text) => details.checked_content = Some(text),
                _ => return Ok(Verdict::Left("git would not accept it".into())),
            },
            Treatment::CarriedIfFree if details.is_conflict => return Ok(Verdict::Unlisted),
            Treatment::OnlyAdded => details.is_conflict = false,
            Treatment::OnlyRemoved if pair.new.is_none() => {}
            Treatment::OnlyRemoved | Treatment::Left => {
                return Ok(verdict.leave(pair, COULD_RUN_CODE));
            }
            Treatment::Carried | Treatment::CarriedIfFree | Treatment::Unlisted => {}
        }
        Ok(Verdict::Apply(details))
    }

    /// Returns whether the host has moved a ref whose packed value the workspace has changed.
    fn has_host_moved_a_packed_ref(&self, comparison: &Comparison, pair: &Pair) -> Result<bool> {
        let old = comparison.host.read(&pair.path, MAX_PACKED_BYTES)?;
        let old = packed_refs::parse(&old.unwrap_or_default());
        let new = read_new(comparison, pair, MAX_PACKED_BYTES)?;
        for (name, value) in packed_refs::parse(&new.unwrap_or_default()) {
            if old.get(&name) == Some(&value) {
                continue;
            }
            let path = self.path.join(&name);
            let has_host_moved_it = match comparison.find(&path) {
                Some(position) => comparison.has_host_changed(&comparison.pairs[position])?,
                None => {
                    let loose = comparison.host.read(&path, MAX_LOOSE_BYTES)?;
                    loose.is_some_and(|loose| loose.trim_ascii() != value)
                }
            };
            if has_host_moved_it {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn judge_config(
        &self,
        comparison: &Comparison,
        pair: &Pair,
        mut details: Details,
    ) -> Result<Verdict> {
        let unusable = || Verdict::Left("it is missing, or git would not accept it".into());
        let (Some(stored), Some(new)) = (&pair.new, read_new(comparison, pair, MAX_CONFIG_BYTES)?)
        else {
            return Ok(unusable());
        };
        let (old, merge) = match comparison.host.read(&pair.path, MAX_CONFIG_BYTES)? {
            Some(old) => (Some(old.clone()), git_config::merge(&old, &new)),
            None if pair.host.is_none() => (None, git_config::for_new_repository(&new)),
            None => return Ok(Verdict::Left("the host's is no plain file".into())),
        };
        let Some(merge) = merge else {
            return Ok(unusable());
        };
        details.held_back = git_config::held_back(&merge.text, &new);
        if old.is_some() {
            let original = pair.original.git_digest;
            let is_as_before = |tree| git_digest(tree, &pair.path).map(|now| now == original);
            if merge.differences.is_empty() || is_as_before(comparison.stored.tree_of(stored))? {
                return Ok(details.held_back.map_or(Verdict::Unlisted, Verdict::Left));
            }
            details.is_conflict = !is_as_before(&comparison.host)?;
        }
        details.checked_content = Some(merge.text);
        details.git_settings = merge.differences;
        Ok(Verdict::Apply(details))
    }
}

/// Git rewrites an index whenever it looks at the files, so only what is staged counts.
fn judge_index(comparison: &Comparison, pair: &Pair, mut details: Details) -> Result<Verdict> {
    if comparison.is_refreshed_index(pair)? {
        return Ok(Verdict::Unlisted);
    }
    if let Some(on_host) = git_digest(&comparison.host, &pair.path)? {
        if let Some(stored) = &pair.new
            && git_digest(comparison.stored.tree_of(stored), &pair.path)? == Some(on_host)
        {
            return Ok(Verdict::Same);
        }
        details.is_conflict &= pair.original.git_digest != Some(on_host);
    }
    Ok(Verdict::Apply(details))
}

/// Judges a `.git` that is not a folder. Only that of a submodule is carried.
pub(super) fn judge_dot_git(comparison: &Comparison, pair: &Pair) -> Result<Verdict> {
    let verdict = Verdict::of_plain(comparison, pair)?;
    let Verdict::Apply(mut details) = verdict else {
        return Ok(verdict);
    };
    details.git_folder = Some(pair.path.clone());
    if pair.new.is_none() {
        return Ok(Verdict::Apply(details));
    }
    let text = read_new(comparison, pair, MAX_POINTER_BYTES)?.unwrap_or_default();
    if let Some(target) = text.trim_ascii_end().strip_prefix(b"gitdir: ") {
        let top = &comparison.host.path;
        let target = top
            .join(&pair.path)
            .with_file_name(OsStr::from_bytes(target));
        if without_dots(&target).starts_with(top.join(".git/modules")) {
            details.checked_content = Some(text);
            return Ok(Verdict::Apply(details));
        }
    }
    Ok(Verdict::Left(COULD_RUN_CODE.into()))
}

fn read_new(comparison: &Comparison, pair: &Pair, limit: u64) -> Result<Option<Vec<u8>>> {
    match &pair.new {
        Some(stored) => comparison.stored.tree_of(stored).read(&pair.path, limit),
        None => Ok(None),
    }
}
