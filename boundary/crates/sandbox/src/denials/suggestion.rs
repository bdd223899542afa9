//! Widens the grant of one path to the least that lets a program get on with its work.

use std::path::{Path, PathBuf};

use super::Observer;
use super::noise::SHARED_FOLDERS;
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

/// A change to a sandbox that would permit something.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Read {
        path: PathBuf,
        /// These entries of the folder look like credentials.
        hidden: Vec<PathBuf>,
    },
    Write(PathBuf),
    Overlay(PathBuf),
    Mount {
        host: PathBuf,
        inside: PathBuf,
    },
    HostPort(u16),
}

impl Grant {
    pub(super) fn read(path: &Path) -> Self {
        let (path, hidden) = (path.into(), Vec::new());
        Self::Read { path, hidden }
    }

    /// Returns what to suggest in place of this grant, or `None` if it would undo the sandbox.
    pub(super) fn widen(self, observer: &Observer) -> Option<Self> {
        let is_too_wide = |path: &Path| {
            path.parent().is_none()
                || observer.homes.iter().any(|home| home.starts_with(path))
                || observer.layout.views_at(path).any(View::is_tmpfs)
        };
        let whole = |path: PathBuf| match virtual_environment(&path) {
            Some(top) if !is_too_wide(top) => top.to_owned(),
            _ => path,
        };
        Some(match self {
            Self::Overlay(path) if path.parent().is_none() && observer.has_own_root => {
                Self::Overlay(path)
            }
            Self::Read { path, .. } | Self::Write(path) | Self::Overlay(path)
                if is_too_wide(&path) =>
            {
                return None;
            }
            Self::Read { path, .. } => {
                let around = project(&path).or_else(|| folder_of_tool(&path, &observer.homes));
                let path = match around {
                    Some(folder) if !is_too_wide(folder) => whole(folder.into()),
                    _ => whole(path),
                };
                let hidden = credentials_in(&path);
                Self::Read { path, hidden }
            }
            Self::Write(path) => Self::Write(whole(path)),
            Self::Overlay(path) => Self::Overlay(whole(path)),
            Self::Mount { .. } | Self::HostPort(_) => self,
        })
    }
}

/// Python spreads one package over several folders of its environment.
fn virtual_environment(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|above| above.join("pyvenv.cfg").is_file())
}

fn project(path: &Path) -> Option<&Path> {
    path.parent()
        .filter(|_| MANIFESTS.iter().any(|name| path.ends_with(name)))
}

/// Returns the folder like `~/.tool` or `~/.config/tool` in which a path lies.
fn folder_of_tool<'a>(path: &'a Path, homes: &[PathBuf]) -> Option<&'a Path> {
    let home = homes.iter().find(|home| path.starts_with(home))?;
    let is_shared = |folder: &Path| {
        SHARED_FOLDERS
            .iter()
            .any(|shared| folder == home.join(shared))
    };
    path.ancestors().find(|folder| {
        let is_dotted = folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let parent = folder.parent().unwrap_or(folder);
        !is_shared(folder) && (is_shared(parent) || (parent == home && is_dotted))
    })
}

fn credentials_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_SEARCHED_ENTRIES)
    {
        if looks_like_credentials(&entry.path()) {
            found.push(entry.path());
        }
    }
    found.sort();
    found
}
