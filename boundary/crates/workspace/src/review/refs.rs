//! Lists the refs that applying a review would move, whether they are loose or packed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use boundary_git::packed_refs::{self, PackedRefs};

use super::change::relative_to;
use super::verdict::Verdict;
use crate::error::Result;
use crate::layer::{Comparison, MAX_LOOSE_BYTES, MAX_PACKED_BYTES};
use crate::summary::MovedRef;

pub(super) fn moved(
    comparison: &Comparison,
    verdicts: &[Verdict],
    root: &Path,
) -> Result<Vec<MovedRef>> {
    // These are the loose refs that change, by git folder.
    let mut changed: BTreeMap<&Path, BTreeSet<PathBuf>> = BTreeMap::new();
    for (pair, verdict) in comparison.pairs.iter().zip(verdicts) {
        if let Verdict::Apply(details) = verdict
            && let Some(git_folder) = &details.git_folder
            && let Ok(name) = pair.path.strip_prefix(git_folder)
        {
            if name.starts_with("refs") || name == Path::new("HEAD") {
                changed.entry(git_folder).or_default().insert(name.into());
            } else if name == Path::new("packed-refs") {
                changed.entry(git_folder).or_default();
            }
        }
    }

    let before = |path: &Path, limit| comparison.host.read(path, limit);
    let after = |path: &Path, limit| match comparison.find(path).map(|at| &verdicts[at]) {
        Some(Verdict::Apply(details)) => Ok(details.checked_content.clone()),
        _ => before(path, limit),
    };
    let mut moved = Vec::new();
    for (git_folder, mut names) in changed {
        let packed_file = git_folder.join("packed-refs");
        let old_packed =
            packed_refs::parse(&before(&packed_file, MAX_PACKED_BYTES)?.unwrap_or_default());
        let new_packed =
            packed_refs::parse(&after(&packed_file, MAX_PACKED_BYTES)?.unwrap_or_default());
        for name in old_packed.keys().chain(new_packed.keys()) {
            if old_packed.get(name) != new_packed.get(name) {
                names.insert(name.clone());
            }
        }
        let shown_folder = relative_to(root, &comparison.host.path.join(git_folder));
        for name in names {
            let path = git_folder.join(&name);
            let old = value(before(&path, MAX_LOOSE_BYTES)?, &old_packed, &name);
            let new = value(after(&path, MAX_LOOSE_BYTES)?, &new_packed, &name);
            if old != new {
                moved.push(MovedRef {
                    git_folder: shown_folder.to_string_lossy().into(),
                    name: name.to_string_lossy().into(),
                    old,
                    new,
                });
            }
        }
    }
    Ok(moved)
}

fn value(loose: Option<Vec<u8>>, packed: &PackedRefs, name: &Path) -> Option<String> {
    let text = loose.as_ref().or(packed.get(name))?;
    Some(String::from_utf8_lossy(text.trim_ascii()).into())
}
