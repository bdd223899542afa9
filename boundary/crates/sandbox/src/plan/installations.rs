//! Chooses how much around a program is shown: enough for it to run, and none of the user's data.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::reveal::{Origin, Revealer, is_named};
use super::route::Route;
use crate::layout::View;

/// A folder with one of these names exists to hold programs.
const PROGRAM_FOLDERS: &[&str] = &["bin", "sbin", ".bin", "shims", "condabin"];
/// One of these marks a folder that an installer made: a venv, conda, a JDK, Go, Node or Homebrew.
const INSTALLATION_MARKS: &[&str] = &[
    "pyvenv.cfg",
    "conda-meta",
    "lib/jvm.cfg",
    "pkg/tool",
    "include/node",
    "Cellar",
];
/// These paths in an installation can hold credentials.
const INSTALLATION_SECRETS: &[&str] = &[
    ".condarc",
    "condarc",
    "condarc.d",
    "conda-meta/state",
    "pkgs/urls",
    "pkgs/urls.txt",
    "pip.conf",
    "etc/npmrc",
    ".env",
];
/// Programs find these beside their own folder.
const SUPPORT_FOLDERS: &[&str] = &["lib", "lib32", "lib64", "libexec", "include", "share"];
/// A file whose name contains one of these is hidden in a folder of programs, unless it is one.
const SECRET_WORDS: &[&str] = &[
    ".env",
    "netrc",
    "npmrc",
    "token",
    "secret",
    "passw",
    "credential",
    ".key",
    ".pem",
    "id_",
];
/// Each program that is shown by itself takes a mount.
const MAX_SINGLE_PROGRAMS: usize = 64;
/// A folder with more entries than this is not searched for credentials, and so is not shown.
const MAX_ENTRIES: usize = 4096;

pub(super) fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

pub(super) fn is_installation(folder: &Path) -> bool {
    INSTALLATION_MARKS
        .iter()
        .any(|mark| folder.join(mark).exists())
}

pub(super) fn holds_more_than_programs(folder: &Path) -> bool {
    entries_of(folder).is_none_or(|entries| !entries.iter().all(|path| is_program(path)))
}

/// Returns `None` if the folder cannot be listed or is too large.
fn entries_of(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries = folder.read_dir().ok()?.take(MAX_ENTRIES + 1).flatten();
    let paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    (paths.len() <= MAX_ENTRIES).then_some(paths)
}

/// Shows the programs in a folder that `variable` names. It returns the folder's real path if the
/// programs show.
pub(super) fn show_folder(revealer: &mut Revealer, path: &Path, variable: &str) -> Option<PathBuf> {
    let route = revealer.route(path)?;
    let folder = &route.end;
    // The programs in the home itself or in /tmp itself are shown one by one.
    let is_top = revealer.layout.has_entry(folder) && route.links.is_empty();
    let is_shown = (is_top || revealer.may_follow(&route, Origin::Caller))
        && (!revealer.is_replaced(folder)
            || show_program_folder(revealer, folder)
            || show_each_program(revealer, folder));
    if !is_shown {
        revealer.warn(variable, folder, folder);
        return None;
    }
    revealer.restore_links(&route);
    Some(route.end)
}

/// Shows the program at the end of a route that may be followed, with what it needs.
pub(super) fn show_around_program(revealer: &mut Revealer, route: &Route) {
    // A venv's interpreter is a link, and finds the venv by that link's place.
    for link in &route.links {
        if revealer.is_replaced(&link.path)
            && let Some(prefix) = prefix_of(&link.path)
        {
            show_installation(revealer, prefix);
        }
    }
    if revealer.is_replaced(&route.end) {
        let mut folders = route.end.ancestors();
        if let Some(packages) = folders.find(|folder| folder.ends_with("node_modules")) {
            revealer.show_real(packages);
        } else if let Some(folder) = route.end.parent() {
            show_program_folder(revealer, folder);
        }
    }
    revealer.show(route);
}

/// Returns the path that `--read` needs for the program at the end of the route to work.
pub(super) fn what_to_grant(revealer: &Revealer, route: &Route) -> PathBuf {
    let mut links = route.links.iter();
    if let Some(link) = links.find(|link| revealer.is_replaced(&link.path)) {
        return link.path.clone();
    }
    match prefix_of(&route.end) {
        Some(prefix) if !revealer.must_stay_hidden(prefix) => prefix.into(),
        _ => route.end.clone(),
    }
}

/// Returns `PREFIX` for a path like `PREFIX/bin/program`.
fn prefix_of(program: &Path) -> Option<&Path> {
    let folder = program.parent()?;
    folder
        .parent()
        .filter(|_| is_named(folder, PROGRAM_FOLDERS))
}

/// Shows a folder like `PREFIX/bin` with its part of the prefix. It returns false for any other.
fn show_program_folder(revealer: &mut Revealer, folder: &Path) -> bool {
    let Some(prefix) = folder.parent() else {
        return false;
    };
    if !is_named(folder, PROGRAM_FOLDERS) || revealer.must_stay_hidden(folder) {
        return false;
    }
    if show_installation(revealer, prefix) {
        return true;
    }
    let Some(entries) = entries_of(folder) else {
        return false;
    };
    revealer.show_real(folder);
    for path in entries {
        if may_hold_secret(&path) && !revealer.layout.has_entry(&path) {
            revealer.layout.add(path, View::Hidden);
        }
    }
    // In a home and in `.local`, `share` holds the data of every application.
    if !revealer.must_stay_hidden(prefix) && !prefix.ends_with(".local") {
        for name in SUPPORT_FOLDERS {
            revealer.show_or_warn(&prefix.join(name), "a folder of programs", Path::is_dir);
        }
    }
    true
}

/// Shows all of `prefix` if an installer made it, and returns whether it did.
fn show_installation(revealer: &mut Revealer, prefix: &Path) -> bool {
    // A venv can be made in a project's own folder, and a command can forge the mark there.
    let is_only_an_installation = prefix.ends_with("node_modules")
        || (is_installation(prefix) && !revealer.was_open_to_commands(prefix));
    if !is_only_an_installation || revealer.must_stay_hidden(prefix) || prefix.ends_with(".local") {
        return false;
    }
    revealer.show_real(prefix);
    for name in INSTALLATION_SECRETS {
        let secret = prefix.join(name);
        let is_there = secret.symlink_metadata().is_ok_and(|m| !m.is_symlink());
        if is_there && !revealer.layout.has_entry(&secret) {
            revealer.layout.add(secret, View::Hidden);
        }
    }
    true
}

/// Shows the programs of a folder that may hold anything, and nothing else in it.
fn show_each_program(revealer: &mut Revealer, folder: &Path) -> bool {
    let Some(mut programs) = entries_of(folder) else {
        return false;
    };
    programs.retain(|path| is_program(path));
    if programs.len() > MAX_SINGLE_PROGRAMS {
        return false;
    }
    for program in programs {
        revealer.show_or_warn(&program, "PATH", is_program);
    }
    true
}

fn may_hold_secret(path: &Path) -> bool {
    let Ok(metadata) = path.symlink_metadata() else {
        return false;
    };
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    if metadata.is_dir() {
        return name.starts_with('.');
    }
    let is_data = metadata.is_file() && metadata.mode() & 0o111 == 0;
    let is_private = metadata.mode() & 0o044 == 0;
    is_data && (is_private || SECRET_WORDS.iter().any(|word| name.contains(word)))
}
