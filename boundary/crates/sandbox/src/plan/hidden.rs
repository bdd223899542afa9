//! Plans the paths that the configuration hides, and the protection of the boundary's own files.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::grants::{Grants, real_path};
use crate::config::ProtectedFiles;
use crate::error::{Error, PathRole, Result};
use crate::layout::{Layout, View};

/// Returns the real paths of what is to be hidden. An absolute path is looked up in `root` first.
pub(super) fn resolve(paths: &[PathBuf], root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut resolved = Vec::new();
    for path in paths {
        if let Some(root) = root
            && let Some(inside) = resolve_in_root(path, root)
        {
            resolved.push(inside);
        } else {
            resolved.push(real_path(path, PathRole::Hide)?);
        }
    }
    Ok(resolved)
}

fn resolve_in_root(path: &Path, root: &Path) -> Option<PathBuf> {
    let relative = path.strip_prefix("/").ok()?;
    let on_host = root.join(relative).canonicalize().ok()?;
    path_inside_root(&on_host, root)
}

/// Translates a path of the host to the path that it has once `root` is `/`.
fn path_inside_root(on_host: &Path, root: &Path) -> Option<PathBuf> {
    let relative = on_host.strip_prefix(root).ok()?;
    Some(Path::new("/").join(relative))
}

/// Refuses to hide `/`, or a folder around the working directory unless a grant shows that again.
pub(super) fn check_spares_cwd(hidden: &Path, cwd: &Path, grants: &Grants) -> Result<()> {
    let grant_shows_cwd = grants
        .paths()
        .any(|grant| grant != hidden && grant.starts_with(hidden) && cwd.starts_with(grant));
    if hidden.parent().is_none() || (cwd.starts_with(hidden) && !grant_shows_cwd) {
        return Err(Error::HidesWorkingDirectory(hidden.into()));
    }
    Ok(())
}

/// Protects the boundary's own files and the policy file. Paths that do not exist are skipped.
pub(super) fn protect_own_files(
    layout: &mut Layout,
    protected: &ProtectedFiles,
    policy_file: Option<&PathBuf>,
) {
    for path in &protected.hidden {
        if let Ok(path) = path.canonicalize() {
            layout.hide(&path);
        }
    }
    for path in protected.sealed.iter().chain(policy_file) {
        if let Ok(path) = path.canonicalize() {
            prevent_writing(layout, &path);
        }
    }
    for folder in &protected.pinned {
        if let Ok(folder) = folder.canonicalize() {
            layout.pin(&folder);
        }
    }
}

fn prevent_writing(layout: &mut Layout, path: &Path) {
    let Ok(metadata) = path.metadata() else {
        return;
    };
    if metadata.is_file() {
        layout.seal(path);
    } else if metadata.file_type().is_fifo() {
        // A read-only mount does not keep a FIFO from being written to.
        layout.hide(path);
    }
}

/// Hides each hidden path that lies in `root` a second time, under the path that it has there.
pub(super) fn repeat_inside_root(layout: &mut Layout, root: &Path) {
    let inside: Vec<_> = layout
        .entries()
        .iter()
        .filter(|entry| entry.view == View::Hidden)
        .filter_map(|entry| path_inside_root(&entry.path, root))
        .collect();
    for path in inside {
        layout.add(path, View::Hidden);
    }
}
