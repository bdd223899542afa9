//! Turns the paths that a user names into paths of the host, or of the workspace's image.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::change::without_dots;
use crate::error::{Result, refuse};
use crate::files::Tree;
use crate::store::Workspace;

/// Which of a workspace's changes to look at.
#[derive(Default)]
pub struct Selection {
    /// Only these paths count, unless there are none. A relative one starts from the working
    /// directory if that is in a kept folder, and otherwise from where the patch's paths start.
    pub paths: Vec<PathBuf>,
    pub includes_ignored: bool,
}

/// What a selection is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Host,
    Image,
}

impl Selection {
    /// A path is the image's unless it leads into one of the host's folders that the workspace keeps.
    pub fn subject(&self, workspace: &Workspace) -> Result<Subject> {
        let folders = reviewed_folders(workspace);
        let is_hosts = |path: &&PathBuf| {
            let path = through_mounts(path, workspace);
            folders
                .iter()
                .any(|top| path.is_relative() || path.starts_with(top))
        };
        match self.paths.iter().filter(is_hosts).count() {
            count if count == self.paths.len() || workspace.image().is_none() => Ok(Subject::Host),
            0 => Ok(Subject::Image),
            _ => refuse!("one patch cannot hold paths of both the image and the host; make two"),
        }
    }

    /// Returns the absolute paths that are selected, or `/` for all.
    pub(super) fn on_host(&self, root: &Path, workspace: &Workspace) -> Result<BTreeSet<PathBuf>> {
        if self.paths.is_empty() {
            return Ok(BTreeSet::from(["/".into()]));
        }
        let folders = reviewed_folders(workspace);
        let is_kept = |path: &Path| {
            folders
                .iter()
                .any(|top| path.starts_with(top) || top.starts_with(path))
        };
        let start = match std::env::current_dir() {
            Ok(cwd) if cwd.starts_with(root) || folders.iter().any(|top| cwd.starts_with(top)) => {
                cwd
            }
            _ => root.to_owned(),
        };
        let mut selected = BTreeSet::new();
        for given in &self.paths {
            let mut path = without_dots(&start.join(through_mounts(given, workspace)));
            // The path may lead to a kept folder through a link.
            if !is_kept(&path)
                && let Some(real) = resolve_start(&path, |start| start.canonicalize().ok())
            {
                path = real;
            }
            if !is_kept(&path) {
                refuse!(
                    "{given:?} is in none of the folders that the workspace keeps for review: \
                     {folders:?}"
                );
            }
            selected.insert(path);
        }
        Ok(selected)
    }

    /// Returns the selected paths as they lie below the image's tree. Its links lead nowhere else.
    pub(super) fn in_image(&self, image: &Tree) -> BTreeSet<PathBuf> {
        let real_path = |path: &Path| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder = openat2(image, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok()?;
            proc_fd_path(&folder).read_link().ok()
        };
        let paths = self.paths.iter().map(|path| without_dots(path));
        paths
            .filter_map(|path| resolve_start(&path, real_path))
            .collect()
    }
}

fn reviewed_folders(workspace: &Workspace) -> Vec<&Path> {
    let folders = workspace.manifest.reviewed_folders();
    folders.map(|(_, folder)| folder.path.as_path()).collect()
}

/// Translates a path at which a run has shown a host's folder.
fn through_mounts(path: &Path, workspace: &Workspace) -> PathBuf {
    let mounts = workspace.manifest.mounts.iter();
    let around = mounts.filter_map(|mount| Some((mount, path.strip_prefix(&mount.inside).ok()?)));
    match around.min_by_key(|(_, rest)| rest.as_os_str().len()) {
        Some((mount, rest)) => mount.host.join(rest),
        None => path.into(),
    }
}

/// Replaces the longest start of a path for which `real_path` has an answer.
fn resolve_start(path: &Path, real_path: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    for start in path.ancestors() {
        if let Some(real) = real_path(start) {
            return Some(real.iter().chain(path.strip_prefix(start).ok()?).collect());
        }
    }
    None
}
