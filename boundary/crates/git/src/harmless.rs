//! Decides what a command may leave in a git folder that git will read on the host.
//!
//! Git has hundreds of settings that name a program, and gains more, so this lists the others.

use std::os::unix::ffi::OsStrExt;

use crate::config::Setting;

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

/// Returns whether the setting can neither run a program nor make git obey or write another file.
pub fn is_harmless(setting: &Setting) -> bool {
    let value = setting.value.as_deref().unwrap_or_default().as_bytes();
    // The old form `[section.subsection]` may have left both in the section.
    let section = setting.section.split('.').next().unwrap_or_default();
    match (section, setting.key.as_str()) {
        ("options", "strategy") => is_built_in_strategy(value),
        // These options can name a merge strategy.
        ("branch", "mergeoptions") => false,
        // An address of the form `helper::address` runs the helper.
        ("remote" | "submodule" | "branch", _) if names_helper(value) => false,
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

/// Returns whether git accepts this text in `HEAD`. Otherwise it passes over the git folder.
pub fn is_valid_head(text: &[u8]) -> bool {
    if let Some(name) = text.strip_prefix(b"ref:") {
        // Git reads only the start of the file, so a name behind much padding does not count.
        return name.starts_with(b" refs/") || name.starts_with(b"refs/");
    }
    text.len() >= 40 && text[..40].iter().all(u8::is_ascii_hexdigit)
}

/// Returns whether git has this merge strategy built in. Any other name is a program.
pub fn is_built_in_strategy(name: &[u8]) -> bool {
    let strategies = ["ort", "recursive", "resolve", "octopus", "ours", "subtree"];
    strategies.iter().any(|known| known.as_bytes() == name)
}
