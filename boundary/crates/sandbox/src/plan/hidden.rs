//! Plans the paths that the configuration hides, and the protection of the boundary's own files.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::grants::{Grants, real_path};
use super::matching;
use crate::config::{Config, ProtectedFiles};
use crate::error::{Error, PathRole, Result};
use crate::layout::{Layout, View};

/// Returns the real paths of what is to be hidden. An absolute path is looked up in `root` first.
pub(super) fn resolve(config: &Config, root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut resolved = Vec::new();
    for glob in &config.hide_matching {
        resolved.extend(
            resolve_glob(glob, root).map_err(|problem| Error::UnusableGlob {
                glob: glob.clone(),
                problem,
            })?,
        );
    }
    for path in &config.hide {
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

/// Returns the real paths of a glob's matches. An absolute glob is also tried in `root`.
fn resolve_glob(glob: &Path, root: Option<&Path>) -> Result<Vec<PathBuf>, String> {
    let found = match (glob.strip_prefix("~"), std::env::var_os("HOME")) {
        // The quotes that keep a shell from expanding the glob also keep it from expanding `~`.
        (Ok(rest), Some(home)) => matching::find(Path::new(&home), rest)?,
        (Ok(_), None) => return Err("HOME is not set".into()),
        _ if glob.is_absolute() => matching::find(Path::new("/"), glob)?,
        _ => matching::find(Path::new("."), glob)?,
    };
    let mut resolved: Vec<_> = found.iter().filter_map(|p| real_match(p)).collect();
    if let Some(root) = root.filter(|_| glob.is_absolute()) {
        for path in matching::find(root, glob)? {
            resolved.extend(real_match(&path).and_then(|real| path_inside_root(&real, root)));
        }
    }
    Ok(resolved)
}

/// A match that is a link to nothing, or to a device such as `/dev/null`, has nothing to hide.
fn real_match(path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let is_device = real.metadata().ok()?.file_type().is_char_device();
    (!is_device).then_some(real)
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
