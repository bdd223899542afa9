//! Creates mount points, even in read-only folders and in another root, without changing the host.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{self, CWD, Mode};
use rustix::io::{self, Errno};
use rustix::process::{chdir, pivot_root};

use super::calls::{attach, clone_tree, create_file, exists, is_folder};
use super::tmpfs::Tmpfs;

/// An entry of a folder that is being mirrored.
enum MirroredEntry {
    Link(PathBuf),
    Mount(OwnedFd),
}

/// Mounts a detached mount at `path`, and first creates the mount point if it is missing.
pub(super) fn mount_at(tmpfs: &mut Tmpfs, mount: &OwnedFd, path: &Path) -> io::Result<()> {
    if is_folder(mount) {
        ensure_folder(tmpfs, path)?;
    } else {
        ensure_exists(tmpfs, path, || create_file(CWD, path).map(drop))?;
    }
    attach(mount, path)
}

/// Creates a folder and its parents, unless something is at `path` already.
pub(super) fn ensure_folder(tmpfs: &mut Tmpfs, path: &Path) -> io::Result<()> {
    ensure_exists(tmpfs, path, || fs::mkdir(path, Mode::from_raw_mode(0o755)))
}

/// Calls `create` if nothing is at `path`. A read-only parent is replaced by a mirror of itself.
fn ensure_exists(
    tmpfs: &mut Tmpfs,
    path: &Path,
    create: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    if exists(path) {
        return Ok(());
    }
    ensure_folder(tmpfs, parent)?;
    match create() {
        // A mount on top of `/` would not be seen, so that one folder cannot be mirrored.
        Err(Errno::ROFS) if parent.parent().is_some() => {
            mirror(tmpfs, parent, parent)?;
            create()
        }
        result => result,
    }
}

/// Makes a mirror of the folder `root` the root of this mount namespace.
///
/// The old root stays mounted because the tmpfs is mounted in it. It goes to the new root's `dev`,
/// which the layout then covers.
pub(super) fn change_root(tmpfs: &mut Tmpfs, root: &OwnedFd) -> io::Result<()> {
    let new_root = Tmpfs::path_of(&tmpfs.create_folder(0o755)?);
    mirror(tmpfs, &proc_fd_path(root), &new_root)?;
    let old_root = new_root.join("dev");
    if !old_root.is_dir() || old_root.is_symlink() {
        let _ = fs::unlink(&old_root);
        fs::mkdir(&old_root, Mode::RWXU)?;
    }
    pivot_root(&new_root, &old_root)?;
    chdir("/")
}

/// Mounts at `target` a new folder in which each entry of `source` is mounted again. More entries
/// can then be added to that folder without touching the host.
fn mirror(tmpfs: &mut Tmpfs, source: &Path, target: &Path) -> io::Result<()> {
    // The entries are cloned first, because the new folder may cover `source` itself.
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(source).map_err(errno_of)? {
        let entry = entry.map_err(errno_of)?;
        let mirrored = match entry.path().read_link() {
            Ok(link_target) => MirroredEntry::Link(link_target),
            Err(_) => MirroredEntry::Mount(clone_tree(CWD, entry.path())?),
        };
        entries.push((target.join(entry.file_name()), mirrored));
    }
    attach(&tmpfs.read_only_folder()?, target)?;
    for (path, mirrored) in entries {
        match mirrored {
            MirroredEntry::Mount(mount) => mount_at(tmpfs, &mount, &path)?,
            MirroredEntry::Link(link_target) => fs::symlink(link_target, path)?,
        }
    }
    Ok(())
}

/// Converts an error from a file or a folder. Those come from the kernel, so each has an errno.
pub(super) fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
