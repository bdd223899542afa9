//! Plans the paths that the configuration hides, and the protection of the boundary's own files.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::grants::{Grants, real_path};
use super::matching;
use crate::config::{Config, Mount, ProtectedFiles};
use crate::error::{Error, PathRole, Result};
use crate::layout::{Layout, View};

/// Returns the real paths of what is to be hidden. An absolute path is looked up in `root` first.
/// One in a mount stands for the host's file too, which is then hidden wherever it shows.
pub(super) fn resolve(config: &Config, root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let is_stored_image = config.image.as_ref().is_some_and(|it| !it.is_plain_folder);
    let shows_host = !is_stored_image || config.has_grants_or_mounts();
    let mut resolved = Vec::new();
    for glob in &config.hide_matching {
        // Such a glob is meant for the image, and a search of the whole host could only fail.
        if glob.is_absolute() && !shows_host {
            continue;
        }
        let unusable = |problem| Error::UnusableGlob {
            glob: glob.clone(),
            problem,
        };
        resolved.extend(resolve_glob(glob, root).map_err(unusable)?);
        for mount in &config.mounts {
            let found = find_in_mount(glob, mount).map_err(unusable)?;
            resolved.extend(found.iter().filter_map(|path| real_match(path)));
        }
    }
    for path in &config.hide {
        let in_mounts = resolve_in_mounts(path, config);
        let is_only_inside = !in_mounts.is_empty() || is_in_image(path, config);
        resolved.extend(in_mounts);
        if let Some(root) = root
            && let Some(inside) = resolve_in_root(path, root)
        {
            resolved.push(inside);
        } else if !is_only_inside || path.exists() {
            resolved.push(real_path(path, PathRole::Hide)?);
        }
    }
    Ok(resolved)
}

pub(super) fn is_in_image(path: &Path, config: &Config) -> bool {
    let image = config.image.as_ref();
    path.is_absolute() && image.is_some_and(|image| (image.has_path)(path))
}

/// Returns the real paths of the host's files that the mounts show at this path.
fn resolve_in_mounts(path: &Path, config: &Config) -> Vec<PathBuf> {
    let mut resolved = Vec::new();
    for mount in &config.mounts {
        if let Ok(relative) = path.strip_prefix(&mount.inside) {
            resolved.extend(joined(&mount.host, relative).canonicalize());
        }
    }
    resolved
}

/// Unlike `Path::join`, this adds no slash for an empty path, which a file's path must not end in.
pub(super) fn joined(top: &Path, relative: &Path) -> PathBuf {
    top.iter().chain(relative).collect()
}

/// Returns the host's paths of what an absolute glob matches in a mount.
fn find_in_mount(glob: &Path, mount: &Mount) -> Result<BTreeSet<PathBuf>, String> {
    if !glob.is_absolute() {
        return Ok(BTreeSet::new());
    }
    let (mut rest, mut inside) = (glob.iter(), mount.inside.iter());
    while !rest.as_path().starts_with("**") {
        let Some(name) = inside.next() else {
            break;
        };
        let pattern = rest.next().unwrap_or_default().to_string_lossy();
        if !matching::name_pattern(&pattern).is_ok_and(|it| it.matches(&name.to_string_lossy())) {
            return Ok(BTreeSet::new());
        }
    }
    if rest.clone().next().is_none() {
        return Ok(BTreeSet::from([mount.host.clone()]));
    }
    matching::find(&mount.host, rest.as_path())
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
pub(super) fn path_inside_root(on_host: &Path, root: &Path) -> Option<PathBuf> {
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
