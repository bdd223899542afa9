//! Plans the overlays that show toolchains and their caches, without their credentials.

use std::path::{Path, PathBuf};

use super::home::ExplicitPaths;
use crate::config::WorkingPaths;
use crate::layout::{Layout, Overlay, View};

pub(super) const CARGO_SECRETS: &[&str] = &["credentials", "credentials.toml"];

/// The toolchain folders in a home, each with the names in it that can hold credentials.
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

/// A folder in which the host may have a toolchain.
pub(super) struct Toolchain {
    pub(super) path: PathBuf,
    /// These names in the folder can hold credentials.
    pub(super) secrets: &'static [&'static str],
}

/// Adds an overlay for each toolchain that exists in the homes or among the `relocated` ones.
pub(super) fn add_entries(
    layout: &mut Layout,
    paths: &WorkingPaths,
    relocated: &[Toolchain],
    explicit: &ExplicitPaths,
) {
    if paths.homes.is_empty() {
        return;
    }
    let in_homes = candidates_in_homes(paths);
    let mut added: Vec<&Path> = Vec::new();
    for toolchain in in_homes.iter().chain(relocated) {
        let path = toolchain.path.as_path();
        if !path.is_dir() || added.contains(&path) {
            continue;
        }
        let Ok(source) = path.canonicalize() else {
            continue;
        };
        // An overlay of a folder that contains a home would show the whole home.
        if paths.has_home_within(&source) {
            continue;
        }
        if !explicit.covers(path) {
            let overlay = Overlay {
                source: source.clone(),
                excluded: toolchain.secrets,
                is_required: false,
            };
            layout.add(path, View::Overlay(overlay));
        }
        hide_secrets(layout, toolchain, &source);
        added.push(path);
    }
}

fn candidates_in_homes(paths: &WorkingPaths) -> Vec<Toolchain> {
    let mut candidates = Vec::new();
    for home in &paths.homes {
        for &(folder, secrets) in TOOLCHAINS {
            let path = home.join(folder);
            candidates.push(Toolchain { path, secrets });
        }
        // Another user gets nothing from the caller's homes, which may be closed to that user.
        if paths.owner.is_some() {
            break;
        }
    }
    candidates
}

/// Hides a toolchain's credentials wherever they show outside its overlay: through a link, in a
/// writable folder, or because the overlay was refused.
fn hide_secrets(layout: &mut Layout, toolchain: &Toolchain, source: &Path) {
    for name in toolchain.secrets {
        let secret = source.join(name);
        if !secret.exists() {
            continue;
        }
        layout.add(toolchain.path.join(name), View::Hidden);
        if let Ok(real) = secret.canonicalize() {
            layout.add(real, View::Hidden);
        }
    }
}
