//! Widens the grant of one path to the least that lets a program get on with its work.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::grant::{Grant, GrantedAs};
use super::noise::SHARED_FOLDERS;
use super::observer::Observer;
use crate::credentials::looks_like_credentials;
use crate::layout::View;

/// A tool that reads one of these goes on to read the folder around it.
const MANIFESTS: [&str; 5] = [
    "Cargo.toml",
    "go.mod",
    "package.json",
    "pyproject.toml",
    "setup.py",
];
/// A folder is searched this far for credentials that are to stay hidden.
const MAX_SEARCHED_ENTRIES: usize = 1000;

/// Returns what to suggest in place of this grant, or `None` if it would undo the sandbox.
pub(super) fn widen(grant: Grant, observer: &Observer) -> Option<Grant> {
    let Grant::Path { access, path, .. } = &grant else {
        return Some(grant);
    };
    if let GrantedAs::Mount(host) = access {
        // `--mount` has no way to quote its separator.
        let has_colon = |path: &Path| path.as_os_str().as_encoded_bytes().contains(&b':');
        let is_usable = !is_too_wide(host, observer) && !has_colon(host) && !has_colon(path);
        return is_usable.then_some(grant);
    }
    // The `/` of another root holds nothing of the host's.
    if *access == GrantedAs::Overlay && path.parent().is_none() && observer.has_own_root {
        return Some(grant);
    }
    if is_too_wide(path, observer) {
        return None;
    }

    let tools_folder = folder_of_tool(path, &observer.homes);
    let mut around = virtual_environment(path);
    if *access == GrantedAs::Read {
        around = around.or(project(path)).or(tools_folder);
    }
    let path = match around {
        Some(folder) if !is_too_wide(folder, observer) => folder,
        _ => path,
    };
    Some(Grant::Path {
        access: access.clone(),
        path: path.into(),
        hidden: credentials_in(path, tools_folder.is_some()),
    })
}

/// Returns whether the path is `/`, holds a whole home, or is a folder like `/tmp`.
fn is_too_wide(path: &Path, observer: &Observer) -> bool {
    path.parent().is_none()
        || observer.homes.iter().any(|home| home.starts_with(path))
        || observer.layout.views_at(path).any(View::is_tmpfs)
}

/// Python spreads one package over several folders of its environment.
fn virtual_environment(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|above| above.join("pyvenv.cfg").is_file())
}

/// Returns the folder around the path, if that is a manifest.
fn project(path: &Path) -> Option<&Path> {
    if MANIFESTS.iter().any(|name| path.ends_with(name)) {
        return path.parent();
    }
    None
}

/// Returns the folder like `~/.tool` or `~/.config/tool` in which a path lies.
fn folder_of_tool<'a>(path: &'a Path, homes: &[PathBuf]) -> Option<&'a Path> {
    let home = homes.iter().find(|home| path.starts_with(home))?;
    let is_shared = |folder: &Path| SHARED_FOLDERS.iter().any(|name| folder == home.join(name));
    for folder in path.ancestors() {
        let parent = folder.parent()?;
        let is_dotted = folder.file_name()?.as_encoded_bytes().starts_with(b".");
        if !is_shared(folder) && (is_shared(parent) || (parent == home && is_dotted)) {
            return Some(folder);
        }
    }
    None
}

/// Searches the folder's own entries, and for a tool's settings also the folders below.
///
/// It goes no deeper into code, where a folder named `auth` is a module that the program needs.
fn credentials_in(top: &Path, holds_settings: bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([top.to_owned()]);
    let mut entries_left = MAX_SEARCHED_ENTRIES;
    while let Some(folder) = folders.pop_front() {
        let Ok(entries) = folder.read_dir() else {
            continue;
        };
        let is_code = holds_code(&folder);
        if is_code && folder != top {
            continue;
        }
        for entry in entries.flatten().take(entries_left) {
            entries_left -= 1;
            let path = entry.path();
            if looks_like_credentials(&path) {
                // `--hide` refuses a link that leads nowhere.
                if path.exists() {
                    found.push(path);
                }
            } else if holds_settings && !is_code && entry.file_type().is_ok_and(|it| it.is_dir()) {
                folders.push_back(path);
            }
        }
    }
    found.sort();
    found
}

fn holds_code(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    has("pyvenv.cfg")
        || MANIFESTS.into_iter().any(has)
        || folder.ends_with("node_modules")
        || folder.ends_with("site-packages")
}
