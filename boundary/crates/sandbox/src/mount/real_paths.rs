//! Follows the links in the paths at which entries are placed, inside the sandbox.
//!
//! An image is untrusted. The kernel would follow its link through `/proc` to any folder that we
//! have open, so each link is read as text instead.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use boundary_sys::path::MAX_LINKS;
use rustix::io::Errno;

use crate::layout::{Entry, View};

/// Remembers where each folder was found. A later mount can thus not make the covers of an earlier
/// one miss it.
#[derive(Default)]
pub(super) struct RealPaths(BTreeMap<PathBuf, PathBuf>);

impl RealPaths {
    /// Returns a path without links at which the entry belongs. It need not exist.
    pub(super) fn place_of(&mut self, entry: &Entry) -> io::Result<PathBuf> {
        // What was planned on the host has a real path, so a link at its end is meant itself.
        let is_meant_itself =
            entry.view.is_link() || (entry.view.is_cover() && entry.moved_from.is_some());
        if let (Some(parent), Some(name)) = (entry.path.parent(), entry.path.file_name())
            && is_meant_itself
            && !self.0.contains_key(&entry.path)
        {
            return Ok(self.real_path(parent)?.join(name));
        }
        let real = self.real_path(&entry.path)?;
        let is_reserved = real.parent().is_none() || real.starts_with("/proc");
        if real != entry.path && is_reserved && entry.view != View::Folder {
            return Err(io::Error::other(format!(
                "it is a link to {real:?}; name another path"
            )));
        }
        Ok(real)
    }

    fn real_path(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some(real) = self.0.get(path) {
            return Ok(real.clone());
        }
        let (Some(parent), Some(last)) = (path.parent(), path.components().next_back()) else {
            return Ok(path.into());
        };
        let mut real = self.real_path(parent)?;
        follow(&mut real, last, &mut 0)?;
        self.0.insert(path.into(), real.clone());
        Ok(real)
    }
}

/// Moves `real` on by one component of a path.
fn follow(real: &mut PathBuf, component: Component, link_count: &mut usize) -> io::Result<()> {
    match component {
        Component::CurDir => return Ok(()),
        Component::ParentDir => _ = real.pop(),
        other => real.push(other),
    }
    let Ok(target) = real.read_link() else {
        return Ok(());
    };
    *link_count += 1;
    if *link_count > MAX_LINKS {
        return Err(Errno::LOOP.into());
    }
    real.pop();
    for component in target.components() {
        follow(real, component, link_count)?;
    }
    Ok(())
}
