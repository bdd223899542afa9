//! Recognizes git folders, and lists what `apply` carries into one.
//!
//! Git runs hooks and obeys settings in any folder that has the right entries, whatever its name.
//! So every such folder, also one inside another, gets only the files that are known to be data.

use std::ffi::OsString;
use std::path::Path;

use boundary_git::config::parse;
use boundary_git::folder::has_markers;
use boundary_git::harmless::is_harmless;

use crate::error::Result;
use crate::layer::{Comparison, MAX_CONFIG_BYTES, Pair};

/// What a folder would be to git once the changes were applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Ordinary,
    /// The host has this git folder already.
    Existing,
    New,
    /// The workspace has removed this git folder of the host's.
    Removed,
    /// The folder has other uses, or files that were never checked, and must not become one.
    MustStayOrdinary,
}

pub(super) fn role_of(comparison: &Comparison, pair: &Pair) -> Result<Role> {
    let on_host = |name: &str| -> Result<bool> {
        Ok(pair.is_folder_on_host() && comparison.host.has(pair.path.join(name))?)
    };
    let in_either = |name: &str| -> Result<bool> {
        let position = comparison.find(&pair.path.join(name));
        Ok(position.is_some_and(|at| comparison.pairs[at].new.is_some()) || on_host(name)?)
    };
    if has_markers(on_host)? {
        if pair.is_folder_in_workspace() {
            return Ok(Role::Existing);
        }
        return Ok(Role::Removed);
    }
    let is_dot_git = pair.path.ends_with(".git");
    if !pair.is_folder_in_workspace() || !(is_dot_git || has_markers(in_either)?) {
        return Ok(Role::Ordinary);
    }
    let is_work_tree = pair.path.as_os_str().is_empty() || (!is_dot_git && in_either(".git")?);
    let mut has_unchecked_files = false;
    for name in ["hooks", "commondir", "config.worktree"] {
        has_unchecked_files |= on_host(name)?;
    }
    if on_host("config")? {
        let text = comparison
            .host
            .read(pair.path.join("config"), MAX_CONFIG_BYTES)?;
        let is_checked = |(settings, bad_line): (Vec<_>, Option<usize>)| {
            bad_line.is_none() && settings.iter().all(is_harmless)
        };
        has_unchecked_files |= !text.is_some_and(|text| is_checked(parse(&text)));
    }
    // The changes in a folder of the user's would no longer show in the patch.
    let holds_users_files =
        !is_dot_git && pair.is_folder_on_host() && !is_begun_by_apply(comparison, pair)?;
    if is_work_tree || has_unchecked_files || holds_users_files {
        return Ok(Role::MustStayOrdinary);
    }
    Ok(Role::New)
}

/// Returns whether the host's folder looks like a git folder that a killed `apply` has begun.
fn is_begun_by_apply(comparison: &Comparison, pair: &Pair) -> Result<bool> {
    let names = comparison.host.list(&pair.path)?;
    let is_carried = |name: &OsString| {
        let treatment = treatment_of(name.as_ref(), false, true);
        !matches!(treatment, Treatment::Withheld | Treatment::Skipped)
    };
    Ok(names.is_empty() || (names.contains(&"objects".into()) && names.iter().all(is_carried)))
}

/// How `apply` treats a path in a git folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    Carried,
    /// This is carried unless the host has changed it too. It is not worth a conflict.
    CarriedIfFree,
    /// This is added, and never replaced or removed. The host's newer commits may need an object
    /// that `git gc` has dropped in the workspace.
    OnlyAdded,
    /// The remotes and upstreams are merged into the host's file.
    Config,
    Index,
    Ref,
    PackedRefs,
    /// Git cannot do without this, so it is carried only if it is valid.
    Head,
    /// This is a cache or a leftover, which nobody would miss.
    Skipped,
    /// This holds the steps of an operation, which can run commands. Only its end is carried.
    OnlyRemoved,
    Withheld,
}

/// Returns the treatment of a path, which is relative to its git folder.
pub(super) fn treatment_of(path: &Path, is_folder: bool, is_new_repository: bool) -> Treatment {
    let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
    let names: Vec<&str> = names.iter().map(|name| &**name).collect();
    match names[..] {
        [.., name] if name.ends_with(".lock") && !is_folder => Treatment::Skipped,
        ["objects" | "refs"] | ["objects", "pack" | "info"] => Treatment::OnlyAdded,
        ["objects", "info", "alternates" | "http-alternates"] => Treatment::Withheld,
        ["objects", "pack", name] if is_part_of_pack(name) => Treatment::OnlyAdded,
        ["objects", start] if is_hexadecimal(start) => Treatment::OnlyAdded,
        ["objects", start, rest] if is_hexadecimal(start) && is_hexadecimal(rest) => {
            Treatment::OnlyAdded
        }
        ["lfs", "objects", ..] => Treatment::OnlyAdded,
        ["objects" | "lfs", ..] => Treatment::Skipped,
        ["HEAD"] => Treatment::Head,
        ["config"] => Treatment::Config,
        ["index"] => Treatment::Index,
        ["packed-refs"] => Treatment::PackedRefs,
        ["refs", ..] if !is_folder => Treatment::Ref,
        ["refs" | "reftable", ..] | ["shallow"] => Treatment::Carried,
        [name] if name.starts_with("sharedindex.") => Treatment::OnlyAdded,
        ["MERGE_HEAD" | "MERGE_MSG" | "MERGE_MODE" | "CHERRY_PICK_HEAD" | "REVERT_HEAD"] => {
            Treatment::Carried
        }
        ["logs", ..] | ["ORIG_HEAD" | "AUTO_MERGE" | "REBASE_HEAD"] => Treatment::CarriedIfFree,
        ["rebase-merge" | "rebase-apply" | "sequencer", ..] => Treatment::OnlyRemoved,
        ["FETCH_HEAD" | "COMMIT_EDITMSG" | "gc.log" | "gc.pid"]
        | ["info", "refs"]
        | ["rr-cache", ..] => Treatment::Skipped,
        ["hooks", name] if name.ends_with(".sample") => Treatment::Skipped,
        ["description"] | ["info", "exclude"] if is_new_repository => Treatment::Skipped,
        // Such a folder is made if something in it is carried.
        _ if is_folder => Treatment::Skipped,
        _ => Treatment::Withheld,
    }
}

fn is_hexadecimal(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_part_of_pack(name: &str) -> bool {
    let endings = [".pack", ".idx", ".rev", ".mtimes", ".promisor"];
    endings.iter().any(|ending| name.ends_with(ending))
}
