//! Keeps a report at the path that the caller named, while the command changes what is there.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::path::{MAX_LINKS, folder_of};
use rustix::fs::{self, Access, AtFlags, FileType, Mode};
use rustix::io::{self, Errno};

use super::draft::{Draft, UnnamedFile};
use super::file::{Entry, Permissions, type_of};
use super::route::{FOLDER_FLAGS, Route, is_same_file, open_parent_without_links};

/// A report that goes to the last name of `path`, in `folder`.
pub struct NamedReport {
    /// The folder is held open, so it stays the caller's whatever is mounted later.
    pub(super) folder: OwnedFd,
    pub(super) path: PathBuf,
    /// The path was a FIFO or a device before the command started, and is written in place. One
    /// that the command leaves there is replaced instead.
    pub(super) is_special: bool,
    /// These belonged to the file that was at the path before the command started.
    pub(super) permissions: Option<Permissions>,
    /// Only the process that opened the path has this, because others may see other mounts.
    pub(super) route: Option<Route>,
}

impl NamedReport {
    pub(super) fn in_folder(folder: OwnedFd, path: PathBuf) -> Self {
        Self {
            folder,
            path,
            is_special: false,
            permissions: None,
            route: None,
        }
    }

    /// Checks that a report could be written to the path, and removes an older one from it. Each
    /// error is the one that `open` would give.
    pub(super) fn open(given: &Path) -> io::Result<Self> {
        let given = std::path::absolute(given).unwrap_or_else(|_| given.into());
        let path = follow_last_links(given.clone());
        if path.file_name().is_none() || path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Errno::ISDIR);
        }
        let folder = fs::open(folder_of(&path), FOLDER_FLAGS, Mode::empty())?;
        let mut report = Self::in_folder(folder, path);
        report.prepare_entry()?;

        // The real path may be of no use: a link in /proc can lead into another mount namespace.
        let (route, real) = Route::trace(given);
        if real.is_absolute()
            && real.file_name() == report.path.file_name()
            && is_same_file(fs::stat(folder_of(&real)), fs::fstat(&report.folder))
        {
            report.path = real;
            report.route = Some(route);
        }
        Ok(report)
    }

    fn prepare_entry(&mut self) -> io::Result<()> {
        let entry = self.entry();
        let present = match entry.stat() {
            Err(Errno::NOENT) if UnnamedFile::create(&self.folder).is_ok() => return Ok(()),
            Err(Errno::NOENT) => return Draft::create(&self.folder).map(drop),
            present => present?,
        };
        match type_of(&present) {
            FileType::Directory => return Err(Errno::ISDIR),
            FileType::Socket => return Err(Errno::NXIO),
            FileType::Symlink => return Err(Errno::LOOP),
            _ => fs::accessat(entry.folder, entry.name, Access::WRITE_OK, AtFlags::empty())?,
        }
        if type_of(&present) != FileType::RegularFile {
            self.is_special = true;
            return Ok(());
        }
        // By the end the disk may be read-only, or every layer killed, so an older report goes now.
        // An empty file stays, because it may reserve its name in a shared folder.
        if present.st_size > 0 {
            entry.discard()?;
        }
        self.permissions = Some(Permissions::of(&present));
        Ok(())
    }

    pub(super) fn entry(&self) -> Entry<'_> {
        entry_in(&self.folder, &self.path)
    }

    pub(super) fn write(&self, json: &[u8], keeps_owner: bool) -> io::Result<()> {
        if self.is_special {
            return self.entry().write_in_place(json);
        }
        let mut permissions = self.permissions;
        if !keeps_owner {
            permissions = permissions.map(Permissions::without_owner);
        }
        match self.entry().write_regular(json, permissions) {
            // A build that cleans first removes the folder, and makes it again.
            Err(Errno::NOENT) if self.path.is_absolute() => {
                let folder = open_parent_without_links(&self.path)?;
                entry_in(&folder, &self.path).write_regular(json, permissions)
            }
            written => written,
        }
    }

    /// Returns whether the report has another owner than the file that it replaced.
    pub(super) fn has_changed_owner(&self) -> bool {
        match (self.permissions, self.entry().stat()) {
            (Some(earlier), Ok(present)) => !earlier.has_owner_of(&present),
            _ => false,
        }
    }

    /// Returns the route, if the caller's path no longer leads to what we wrote.
    pub(super) fn diverted_route(&self) -> Option<&Route> {
        let route = self.route.as_ref()?;
        if self.is_special || is_same_file(fs::stat(&route.given), self.entry().stat()) {
            return None;
        }
        Some(route)
    }

    /// Writes the report where the route leads now, unless that is the place that was tried first.
    pub(super) fn write_along(&self, route: &Route, json: &[u8]) -> io::Result<()> {
        let path = route.retrace();
        let folder = match open_parent_without_links(&path) {
            Ok(folder) => folder,
            // The folder was moved with the report in it, and nothing has taken its place.
            Err(Errno::NOENT) => return Ok(()),
            Err(errno) => return Err(errno),
        };
        if path == self.path && is_same_file(fs::fstat(&folder), fs::fstat(&self.folder)) {
            return Ok(());
        }
        entry_in(&folder, &path).write_regular(json, self.permissions)
    }

    pub(super) fn try_clone(&self) -> std::io::Result<Self> {
        Ok(Self {
            folder: self.folder.try_clone()?,
            path: self.path.clone(),
            route: self.route.clone(),
            ..*self
        })
    }
}

fn entry_in<'a>(folder: &'a OwnedFd, path: &'a Path) -> Entry<'a> {
    let name = path.file_name().unwrap_or_default();
    Entry { folder, name }
}

/// Follows links in the last part of a path, so that the report is written through a link, as a
/// shell would write it, and does not replace it.
fn follow_last_links(mut path: PathBuf) -> PathBuf {
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.set_file_name(target);
    }
    path
}
