//! Facts about paths and folders that several parts need.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, FileType};
use rustix::io;

/// The kernel follows no more links than this in one path.
pub const MAX_LINKS: usize = 40;

/// Lists the names in an open folder, without `.` and `..`.
pub fn names_in(folder: impl AsFd) -> io::Result<Vec<OsString>> {
    names_of_kinds(Dir::read_from(folder)?, |_| true)
}

/// Lists only the entries of some kinds. A file system may give every kind as unknown.
pub fn names_of_kinds(folder: Dir, is_wanted: fn(FileType) -> bool) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in folder {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if is_wanted(entry.file_type()) && name != "." && name != ".." {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Returns the folder that holds a path, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Returns the base folder that an `XDG_` variable names, or else its default below the home. A
/// relative path in either variable is ignored, as the specification asks.
pub fn xdg_folder(variable: &str, default_in_home: &str) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).filter(|value| Path::new(value).is_absolute());
    match absolute(variable) {
        Some(folder) => Some(folder.into()),
        None => Some(Path::new(&absolute("HOME")?).join(default_in_home)),
    }
}
