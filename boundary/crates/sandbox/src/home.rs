//! The throwaway home: empty but for toolchains, their caches and the git identity.

use std::path::{Path, PathBuf};

use super::WorkingPaths;
use super::layout::{Layout, View};

const CARGO_SECRETS: &[&str] = &["credentials", "credentials.toml"];

/// Each folder, and the files in it that hold credentials.
const TOOLCHAINS: &[(&str, &[&str])] = &[
    (".cargo", CARGO_SECRETS),
    (".rustup", &[]),
    (".pyenv", &[]),
    (".local/bin", &[]),
    (".local/lib", &[]),
    (".local/share/pipx", &[]),
    (".local/share/uv", &["credentials"]),
    (".local/share/mise", &[]),
    (".local/share/pnpm", &[]),
    (".cache/pip", &[]),
    (".cache/uv", &[]),
    (".cache/go-build", &[]),
    (".cache/ccache", &[]),
    ("go/bin", &[]),
    ("go/pkg", &[]),
    (".nvm", &[]),
    (".npm", &["_logs"]),
    (".bun", &[]),
    (".m2", &["settings.xml", "settings-security.xml"]),
    (
        ".gradle",
        &["gradle.properties", "init.gradle", "init.d", "daemon"],
    ),
    (".sdkman", &[]),
    (".rbenv", &[]),
    (".asdf", &[]),
    (".ghcup", &[]),
];

/// Variables that move a toolchain elsewhere.
const RELOCATED: &[(&str, &[&str])] = &[
    ("CARGO_HOME", CARGO_SECRETS),
    ("RUSTUP_HOME", &[]),
    ("PYENV_ROOT", &[]),
];

/// The host's toolchains are of no use in another root. What `is_spoken_for` is left as the user asked.
pub fn furnish(
    layout: &mut Layout,
    paths: &WorkingPaths,
    has_own_root: bool,
    is_spoken_for: impl Fn(&Path) -> bool,
) {
    for home in &paths.homes {
        layout.add(home, View::Scratch { is_own: true });
    }
    let Some(home) = paths.homes.first() else {
        return;
    };
    if !is_spoken_for(home) {
        layout.add(home.join(".gitconfig"), View::File(git_identity(home)));
    }
    if has_own_root {
        return;
    }
    // Another user gets nothing from the caller's home, which may have been closed to them.
    let homes = &paths.homes[..if paths.owner.is_some() {
        1
    } else {
        paths.homes.len()
    }];
    let usual = homes.iter().flat_map(|home| {
        TOOLCHAINS
            .iter()
            .map(|&(folder, secrets)| (home.join(folder), secrets))
    });
    let moved = RELOCATED.iter().filter_map(|&(name, secrets)| {
        Some((
            Path::new(&std::env::var_os(name)?).canonicalize().ok()?,
            secrets,
        ))
    });
    let mut shown = Vec::<PathBuf>::new();
    for (path, withheld) in usual.chain(moved).filter(|(path, _)| path.is_dir()) {
        let holds_a_home =
            |source: &PathBuf| paths.homes.iter().any(|home| home.starts_with(source));
        let Some(source) = path
            .canonicalize()
            .ok()
            .filter(|source| !holds_a_home(source) && !shown.contains(&path))
        else {
            continue;
        };
        if !is_spoken_for(&path) {
            layout.add(
                &path,
                View::Overlay {
                    source: source.clone(),
                    withheld,
                    is_required: false,
                },
            );
        }
        // For wherever else they show: through a link, under `--write`, or because the overlay was refused.
        for secret in withheld
            .iter()
            .filter(|secret| source.join(secret).exists())
        {
            layout.add(path.join(secret), View::Hidden);
            layout.entries.extend(
                source
                    .join(secret)
                    .canonicalize()
                    .ok()
                    .map(|real| (real, View::Hidden)),
            );
        }
        shown.push(path);
    }
}

/// Only the settings that a commit needs. The rest of a git configuration can hold tokens.
fn git_identity(home: &Path) -> String {
    let files = [".config/git/config", ".gitconfig"]
        .map(|name| std::fs::read_to_string(home.join(name)).unwrap_or_default());
    let wanted = [
        ("user", "name"),
        ("user", "email"),
        ("init", "defaultbranch"),
        ("safe", "directory"),
    ];
    let settings = files.iter().flat_map(|text| super::git::settings(text));
    let settings =
        settings.filter(|(section, key, _)| wanted.contains(&(section.as_str(), key.as_str())));
    settings
        .map(|(section, key, value)| format!("[{section}]\n\t{key} = {value}\n"))
        .collect()
}
