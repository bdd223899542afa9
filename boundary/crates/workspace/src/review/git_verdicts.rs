//! Judges the paths that belong to git: those in a git folder, and each `.git` that is a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use boundary_git::harmless::is_valid_head;

use super::change::{Details, without_dots};
use super::git_config;
use super::git_folder::{Treatment, treatment_of};
use super::ref_merge::RefMerge;
use super::verdict::Verdict;
use crate::error::Result;
use crate::files::Kind;
use crate::layer::{Comparison, MAX_CONFIG_BYTES, Pair, git_digest};

pub(super) const COULD_RUN_CODE: &str = "it could mislead git or make it run code";
const MAX_POINTER_BYTES: u64 = 4096;

pub(super) struct GitFolder {
    /// The path in the kept folder.
    pub(super) path: PathBuf,
    is_new: bool,
    refs: RefMerge,
}

impl GitFolder {
    pub(super) fn read(comparison: &Comparison, path: &Path, is_new: bool) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            is_new,
            refs: RefMerge::read(comparison, path)?,
        })
    }

    pub(super) fn judge(&self, comparison: &Comparison, pair: &Pair) -> Result<Verdict> {
        let relative = pair.path.strip_prefix(&self.path).unwrap_or(&pair.path);
        let is_folder = pair.new_node().or(pair.host).is_some_and(|n| n.is_folder());
        let treatment = treatment_of(relative, is_folder, self.is_new);
        let is_added = pair.host.is_none() && pair.new.is_some();
        let is_link = pair.new_node().is_some_and(|new| new.kind == Kind::Link);
        match treatment {
            Treatment::Skipped => return Ok(Verdict::Skipped),
            Treatment::OnlyAdded if !is_added => return Ok(Verdict::Skipped),
            Treatment::Ref if !is_link => return self.refs.judge_loose(comparison, pair),
            Treatment::PackedRefs if !is_link => return self.refs.judge_packed(comparison, pair),
            _ => {}
        }
        let verdict = Verdict::of_plain(comparison, pair)?;
        let Verdict::Apply(mut details) = verdict.clone() else {
            return Ok(verdict);
        };
        details.git_folder = Some(self.path.clone());
        match treatment {
            _ if is_link => return Ok(verdict.withhold(pair, COULD_RUN_CODE)),
            Treatment::Config => return self.judge_config(comparison, pair, details),
            Treatment::Index => return judge_index(comparison, pair, details),
            Treatment::Head => match comparison.read_new(pair, MAX_POINTER_BYTES)? {
                Some(text) if is_valid_head(&text) => details.checked_content = Some(text),
                _ => return Ok(Verdict::Withheld("git would not accept it".into())),
            },
            Treatment::CarriedIfFree if details.is_conflict => return Ok(Verdict::Skipped),
            Treatment::OnlyAdded => details.is_conflict = false,
            Treatment::OnlyRemoved if pair.new.is_none() => {}
            Treatment::OnlyRemoved if is_folder || comparison.pairs[pair.parent].host.is_some() => {
                return Ok(Verdict::Withheld(
                    "the steps of an unfinished rebase can run code; finish it in the workspace"
                        .into(),
                ));
            }
            Treatment::OnlyRemoved => return Ok(Verdict::Skipped),
            Treatment::Withheld => return Ok(verdict.withhold(pair, COULD_RUN_CODE)),
            _ => {}
        }
        Ok(Verdict::Apply(details))
    }

    fn judge_config(
        &self,
        comparison: &Comparison,
        pair: &Pair,
        mut details: Details,
    ) -> Result<Verdict> {
        let unusable = || Verdict::Withheld("it is missing, or git would not accept it".into());
        let (Some(stored), Some(new)) = (&pair.new, comparison.read_new(pair, MAX_CONFIG_BYTES)?)
        else {
            return Ok(unusable());
        };
        let moves_work_tree =
            git_config::work_tree(&new).is_some_and(|it| self.is_submodule_at(comparison, &it));
        let old = comparison.host.read(&pair.path, MAX_CONFIG_BYTES)?;
        let merge = match &old {
            Some(old) => git_config::merge(old, &new, moves_work_tree),
            None if pair.host.is_none() => git_config::for_new_repository(&new, moves_work_tree),
            None => return Ok(Verdict::Withheld("the host's is no plain file".into())),
        };
        let Some(merge) = merge else {
            return Ok(unusable());
        };
        details.withheld_part = git_config::withheld_part(&merge.text, &new);
        if let Some(old) = old
            && !(moves_work_tree && git_config::work_tree(&old) != git_config::work_tree(&new))
        {
            let original = pair.original.git_digest;
            let is_as_before = |tree| git_digest(tree, &pair.path).map(|now| now == original);
            if merge.differences.is_empty() || is_as_before(comparison.stored.tree_of(stored))? {
                return Ok(details
                    .withheld_part
                    .map_or(Verdict::Skipped, Verdict::Withheld));
            }
            details.is_conflict = !is_as_before(&comparison.host)?;
        }
        details.checked_content = Some(merge.text);
        details.git_settings = merge.differences;
        Ok(Verdict::Apply(details))
    }

    /// Returns whether this is a submodule's folder, and `core.worktree` leads to a `.git` file that
    /// the workspace has written. A checkout on the host writes to whatever that setting names.
    fn is_submodule_at(&self, comparison: &Comparison, work_tree: &Path) -> bool {
        let top = &comparison.host.path;
        if self.path.starts_with(".git/modules")
            && let Some(target) = follow(&top.join(&self.path), work_tree)
            && let Ok(inside) = target.strip_prefix(top)
            && !inside.starts_with(".git")
            && let Some(position) = comparison.find(&inside.join(".git"))
        {
            return comparison.pairs[position]
                .new_node()
                .is_some_and(|new| new.kind == Kind::File);
        }
        false
    }
}

/// Git rewrites an index whenever it looks at the files, so only what is staged counts.
fn judge_index(comparison: &Comparison, pair: &Pair, mut details: Details) -> Result<Verdict> {
    if let Some(on_host) = git_digest(&comparison.host, &pair.path)? {
        if let Some(stored) = &pair.new
            && git_digest(comparison.stored.tree_of(stored), &pair.path)? == Some(on_host)
        {
            return Ok(Verdict::Same);
        }
        details.is_conflict &= pair.original.git_digest != Some(on_host);
    }
    // On another branch, this index would stage the workspace's commits a second time.
    let head = pair.path.with_file_name("HEAD");
    let on_host = comparison.host.read(&head, MAX_POINTER_BYTES)?;
    if pair.original.git_context.is_some() && pair.original.git_context != on_host {
        details.is_conflict |= match comparison.find(&head) {
            Some(position) => {
                comparison.read_new(&comparison.pairs[position], MAX_POINTER_BYTES)? != on_host
            }
            None => true,
        };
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
    let text = comparison
        .read_new(pair, MAX_POINTER_BYTES)?
        .unwrap_or_default();
    let top = &comparison.host.path;
    let folder = top.join(&comparison.pairs[pair.parent].path);
    if let Some(named) = text.trim_ascii_end().strip_prefix(b"gitdir: ")
        && let Some(target) = follow(&folder, OsStr::from_bytes(named).as_ref())
        && target.starts_with(top.join(".git/modules"))
    {
        details.checked_content = Some(text);
        return Ok(Verdict::Apply(details));
    }
    Ok(Verdict::Withheld(COULD_RUN_CODE.into()))
}

/// Returns where a path leads from a real folder. A `..` after a name could lead anywhere, since
/// that name may be a link.
fn follow(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_up = |part: &Component| *part == Component::ParentDir;
    if path.components().skip_while(is_up).any(|part| is_up(&part)) {
        return None;
    }
    Some(without_dots(&folder.join(path)))
}
