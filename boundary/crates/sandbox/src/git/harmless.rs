//! Decides which settings a command may leave in a configuration that git will read on the host.
//!
//! Git has hundreds of settings that name a program, and gains more, so this lists the others.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::config::Setting;
use super::config_syntax::parse;
use super::repository::{MAX_FILE_SIZE, is_built_in_strategy, is_git_folder, read_file};
use super::visibility::is_writable;
use crate::layout::Layout;

/// No key of these sections names a program or a file to obey.
const SECTIONS: [&str; 10] = [
    "advice",
    "author",
    "branch",
    "color",
    "committer",
    "feature",
    "index",
    "rerere",
    "status",
    "user",
];

/// The harmless keys of other sections, with or without a subsection.
const KEYS: [(&str, &str); 15] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode \
         symlinks autocrlf safecrlf eol quotepath longpaths sharedrepository sparsecheckout \
         sparsecheckoutcone untrackedcache compression abbrev",
    ),
    ("commit", "gpgsign verbose"),
    (
        "extensions",
        "objectformat refstorage worktreeconfig relativeworktrees partialclone",
    ),
    ("fetch", "prune prunetags"),
    ("gc", "auto autodetach"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion access"),
    ("maintenance", "auto"),
    (
        "options",
        "no-commit edit allow-empty allow-empty-message keep-redundant-commits \
         drop-redundant-commits signoff record-origin allow-ff mainline gpg-sign strategy-option \
         allow-rerere-auto default-msg-cleanup",
    ),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote"),
    ("receive", "denynonfastforwards"),
    (
        "remote",
        "url pushurl fetch push mirror tagopt prune promisor partialclonefilter pushdefault",
    ),
    ("submodule", "url active branch"),
    ("tag", "gpgsign"),
];

/// Returns the text that should replace the configuration at `path`, or nothing if it has gained no
/// dangerous setting. `original` is its text before the run.
pub(super) fn harmless_version(path: &Path, original: &[u8], layout: &Layout) -> Option<Vec<u8>> {
    let text = match read_file(path, MAX_FILE_SIZE) {
        Some(text) if !path.is_symlink() => text,
        _ => return Some(original.into()),
    };
    if text == original {
        return None;
    }
    let (settings, bad_line) = parse(&text);
    if bad_line.is_some() {
        return Some(original.into());
    }
    let old_settings: BTreeSet<_> = parse(original).0.iter().map(text_of).collect();
    let mut kept = Vec::new();
    let mut has_dropped = false;
    for setting in &settings {
        let text = text_of(setting);
        if old_settings.contains(&text) || is_harmless(setting, path.parent()?, layout) {
            kept.extend(text);
        } else {
            has_dropped = true;
        }
    }
    match (has_dropped, original) {
        (false, _) => None,
        (true, []) => Some(kept),
        (true, _) => Some(original.into()),
    }
}

fn text_of(setting: &Setting) -> Vec<u8> {
    let mut text = Vec::new();
    setting.write_to(&mut text);
    text
}

fn is_harmless(setting: &Setting, git_folder: &Path, layout: &Layout) -> bool {
    let value = setting.value.clone().unwrap_or_default();
    // The old form `[section.subsection]` may have left both in the section.
    let section = setting.section.split('.').next().unwrap_or_default();
    match (section, setting.key.as_str()) {
        // A checkout on the host would write to this folder.
        ("core", "worktree") => match git_folder.join(&value).canonicalize() {
            Ok(work_tree) => {
                is_writable(layout, &work_tree) && !work_tree.ancestors().any(is_git_folder)
            }
            Err(_) => false,
        },
        ("options", "strategy") => is_built_in_strategy(value.as_bytes()),
        // These options can name a merge strategy.
        ("branch", "mergeoptions") => false,
        // An address of the form `helper::address` runs the helper.
        ("remote" | "submodule" | "branch", _) if names_helper(value.as_bytes()) => false,
        (_, key) => {
            let lists = |(name, keys): &(&str, &str)| {
                *name == section && keys.split(' ').any(|listed| listed == key)
            };
            SECTIONS.contains(&section) || KEYS.iter().any(lists)
        }
    }
}

fn names_helper(address: &[u8]) -> bool {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let name_length = address.iter().take_while(is_in_name).count();
    address[name_length..].starts_with(b"::")
}
