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
const KEYS: [(&str, &str); 20] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode \
         symlinks autocrlf safecrlf eol quotepath longpaths sharedrepository sparsecheckout \
         sparsecheckoutcone untrackedcache compression abbrev whitespace commentchar",
    ),
    ("commit", "gpgsign verbose"),
    (
        "diff",
        "algorithm renames renamelimit colormoved mnemonicprefix noprefix",
    ),
    (
        "extensions",
        "objectformat refstorage worktreeconfig relativeworktrees partialclone",
    ),
    ("fetch", "prune prunetags"),
    ("gc", "auto autodetach"),
    ("http", "postbuffer version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion access"),
    ("log", "date decorate follow"),
    ("maintenance", "auto"),
    ("merge", "conflictstyle ff log renamelimit"),
    (
        "options",
        "no-commit edit allow-empty allow-empty-message keep-redundant-commits \
         drop-redundant-commits signoff record-origin allow-ff mainline gpg-sign strategy-option \
         allow-rerere-auto default-msg-cleanup",
    ),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote"),
    ("rebase", "autosquash autostash updaterefs"),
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
    let old_settings = parse(original).0;
    let old_texts: BTreeSet<_> = old_settings.iter().map(text_of).collect();
    let old_names: BTreeSet<_> = old_settings.iter().map(name_of).collect();
    // The original keeps its comments and its values, and gains the harmless settings that it lacked.
    let mut kept = original.to_vec();
    if !kept.is_empty() {
        kept.push(b'\n');
    }
    let mut has_dropped = false;
    for setting in &settings {
        let text = text_of(setting);
        if old_texts.contains(&text) {
            continue;
        }
        if !is_harmless(setting, path.parent()?, layout) {
            has_dropped = true;
        } else if !old_names.contains(&name_of(setting)) {
            kept.extend(text);
        }
    }
    has_dropped.then_some(kept)
}

fn name_of(setting: &Setting) -> (&str, Option<&[u8]>, &str) {
    (
        &setting.section,
        setting.subsection.as_deref(),
        &setting.key,
    )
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
