//! Plans the overlays that show toolchains and their caches, without their credentials.

use std::path::Path;

use super::home::ExplicitPaths;
use super::installations::show_folder;
use super::reveal::{Origin, Revealer, read_start};
use crate::layout::{Layout, Overlay, Purpose, View};

const CARGO_SECRETS: &[&str] = &["credentials", "credentials.toml"];
const GRADLE_SECRETS: &[&str] = &["gradle.properties", "init.gradle", "init.d", "daemon"];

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
    (".gradle", GRADLE_SECRETS),
    (".sdkman", &[]),
    (".rbenv", &[]),
    (".asdf", &[]),
    (".ghcup", &[]),
    (".volta", &[]),
    (".elan", &[]),
    (".local/pipx", &[]),
];

/// The variables that move a toolchain. Each has the folder below its value that is shown, and the
/// names in that folder that can hold credentials.
pub(super) const TOOLCHAIN_VARIABLES: &[(&str, &str, &[&str])] = &[
    ("CARGO_HOME", "", CARGO_SECRETS),
    ("RUSTUP_HOME", "", &[]),
    ("PYENV_ROOT", "", &[]),
    ("RBENV_ROOT", "", &[]),
    ("NVM_DIR", "", &[]),
    ("VOLTA_HOME", "", &[]),
    ("PNPM_HOME", "", &[]),
    ("BUN_INSTALL", "", &[]),
    ("ASDF_DIR", "", &[]),
    ("ASDF_DATA_DIR", "", &[]),
    ("MISE_DATA_DIR", "", &[]),
    ("SDKMAN_DIR", "", &[]),
    ("PIPX_HOME", "", &[]),
    ("PIP_CACHE_DIR", "", &[]),
    ("UV_CACHE_DIR", "", &[]),
    ("UV_TOOL_DIR", "", &[]),
    ("UV_PYTHON_INSTALL_DIR", "", &[]),
    ("GOPATH", "pkg", &[]),
    ("GOMODCACHE", "", &[]),
    ("GOCACHE", "", &[]),
    ("GEM_HOME", "", &["credentials"]),
    ("CCACHE_DIR", "", &[]),
    ("GRADLE_USER_HOME", "", GRADLE_SECRETS),
];

/// These files in a home choose a tool's version or settings. Without them it quietly uses others.
const SETTINGS: &[&str] = &[
    ".tool-versions",
    ".python-version",
    ".ruby-version",
    ".node-version",
    ".nvmrc",
    ".config/mise/config.toml",
    ".cargo/config.toml",
];
/// A file of settings that contains one of these may hold a credential.
const SECRET_WORDS: &[&str] = &["token", "passw", "secret", "key", "[env", "env."];
const MAX_SETTINGS_BYTES: usize = 1 << 16;
/// Users link toolchains that they built themselves into these folders of a home.
const VERSION_FOLDERS: &[&str] = &[".rustup/toolchains", ".pyenv/versions", ".rbenv/versions"];
/// This many entries of such a folder are looked at.
const MAX_VERSIONS: usize = 256;

/// Adds an overlay for each toolchain that exists in the homes or where a variable points.
pub(super) fn add_entries(revealer: &mut Revealer, explicit: &ExplicitPaths) {
    let paths = revealer.paths;
    if paths.homes.is_empty() {
        return;
    }
    for home in paths.homes_with_toolchains() {
        for &(folder, secrets) in TOOLCHAINS {
            add_toolchain(revealer, &home.join(folder), secrets, explicit);
        }
    }
    for &(variable, below, secrets) in TOOLCHAIN_VARIABLES {
        let value = paths
            .command
            .inherited_variable(variable)
            .unwrap_or_default();
        for top in std::env::split_paths(value).filter(|top| !top.as_os_str().is_empty()) {
            add_toolchain(revealer, &top.join(below), secrets, explicit);
        }
    }
}

fn add_toolchain(
    revealer: &mut Revealer,
    path: &Path,
    secrets: &'static [&'static str],
    explicit: &ExplicitPaths,
) {
    if !revealer.paths.cwd.join(path).is_dir() {
        return;
    }
    let Some(route) = revealer.route(path) else {
        return;
    };
    let source = &route.end;
    hide_secrets(revealer.layout, source, secrets);
    if route.links.iter().any(|link| explicit.hides(&link.path)) || explicit.hides(source) {
        return;
    }
    if !revealer.may_follow(&route, Origin::Caller) {
        revealer.warn(&format!("the toolchain {path:?}"), source, source);
        return;
    }
    revealer.restore_links(&route);
    // An overlay of a folder that contains a home would show the whole home.
    let is_granted = explicit.covers(source) || is_kept_for_review(revealer.layout, source);
    if !is_granted && !revealer.must_stay_hidden(source) {
        let overlay = Overlay {
            excluded: secrets,
            ..Overlay::new(source, Purpose::Toolchain)
        };
        revealer.layout.add(source, View::Overlay(overlay));
    }
}

fn is_kept_for_review(layout: &Layout, path: &Path) -> bool {
    layout.can_be_changed(path) && !layout.is_writable_on_host(path)
}

/// Hides a toolchain's credentials wherever they show outside its overlay: through a link, in a
/// writable folder, or because the overlay was refused.
fn hide_secrets(layout: &mut Layout, source: &Path, secrets: &[&str]) {
    for name in secrets {
        // A grant of the very file shows it.
        if let Ok(real) = source.join(name).canonicalize()
            && !layout.has_entry(&real)
        {
            layout.add(real, View::Hidden);
        }
    }
}

/// Shows the toolchains' settings, and the versions that are links to other folders.
pub(super) fn add_settings_and_linked_versions(revealer: &mut Revealer) {
    for home in revealer.paths.homes_with_toolchains() {
        for name in SETTINGS {
            let path = home.join(name);
            if path.exists() {
                revealer.show_or_warn(&path, "a toolchain's setting", holds_no_secret);
            }
        }
        for name in VERSION_FOLDERS {
            let entries = home.join(name).read_dir().into_iter().flatten();
            for entry in entries.take(MAX_VERSIONS).flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    show_folder(revealer, &entry.path().join("bin"), "a linked toolchain");
                }
            }
        }
    }
}

fn holds_no_secret(file: &Path) -> bool {
    read_start(file, MAX_SETTINGS_BYTES).is_some_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        let has_login = |line: &str| line.contains("://") && line.contains('@');
        bytes.len() < MAX_SETTINGS_BYTES
            && !SECRET_WORDS.iter().any(|word| text.contains(word))
            && !text.lines().any(has_login)
    })
}
