//! Finds where a report's path leads, without trusting a link that the command has made.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_sys::path::MAX_LINKS;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};

pub(super) const FOLDER_FLAGS: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// An absolute path as the caller gave it, and the links that it went through at the start.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) given: PathBuf,
    links: Vec<Link>,
}

#[derive(Clone, PartialEq)]
struct Link {
    place: PathBuf,
    target: PathBuf,
}

impl Route {
    /// Notes the links in `given`, and also returns the path that it comes to without them.
    pub(super) fn trace(given: PathBuf) -> (Self, PathBuf) {
        let mut links = Vec::new();
        let real = expand_links(&given, |link| {
            links.push(link.clone());
            true
        });
        (Self { given, links }, real)
    }

    /// Returns where the path leads now. A link that is new or has changed stays in the result.
    pub(super) fn retrace(&self) -> PathBuf {
        expand_links(&self.given, |link| self.links.contains(link))
    }
}

/// Replaces each link in an absolute path by its target, up to the first that is not trusted.
fn expand_links(path: &Path, mut is_trusted: impl FnMut(&Link) -> bool) -> PathBuf {
    let mut expanded = PathBuf::new();
    let mut remaining: Vec<OsString> = path.iter().rev().map(Into::into).collect();
    let mut followed = 0;
    while let Some(name) = remaining.pop() {
        if name == ".." {
            expanded.pop();
            continue;
        }
        if name == "." {
            continue;
        }
        expanded.push(name);
        let Ok(target) = expanded.read_link() else {
            continue;
        };
        let place = expanded.clone();
        let link = Link { place, target };
        if followed == MAX_LINKS || !is_trusted(&link) {
            expanded.extend(remaining.iter().rev());
            break;
        }
        followed += 1;
        expanded.pop();
        remaining.extend(link.target.iter().rev().map(Into::into));
    }
    expanded
}

/// Opens the folder that holds an absolute path. It fails with `NOTDIR` at any link on the way.
pub(super) fn open_parent_without_links(path: &Path) -> io::Result<OwnedFd> {
    let mut folder = fs::open("/", FOLDER_FLAGS, Mode::empty())?;
    let parent = path.parent().ok_or(Errno::ISDIR)?;
    for name in parent.iter().skip(1) {
        let flags = FOLDER_FLAGS | OFlags::NOFOLLOW;
        folder = fs::openat(&folder, name, flags, Mode::empty())?;
    }
    Ok(folder)
}

/// Returns whether both lookups found a file, and found the same one.
pub(super) fn is_same_file(one: io::Result<fs::Stat>, other: io::Result<fs::Stat>) -> bool {
    match (one, other) {
        (Ok(one), Ok(other)) => (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino),
        _ => false,
    }
}
