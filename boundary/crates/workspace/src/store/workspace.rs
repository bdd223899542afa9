//! Opens, creates and removes the folder of one workspace, and holds its two locks.
//!
//! The lock on the folder is held while an operation reads or changes the workspace. The lock on
//! the file `workspace.lock` is held for as long as a boundary has the layers mounted.

use std::fs::DirBuilder;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_sys::error::Step;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags, XattrFlags, flock};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::location::Location;
use super::manifest::{KeptImage, LayerId, Manifest, Snapshot};
use super::run_marker::RunMarker;
use super::shared_layers::LayerStore;
use crate::error::{Result, refuse};
use crate::files::{Tree, remove_all};
use crate::progress::Progress;
use crate::rename_mark;

/// This file is the first that is created and the last that is removed, so it marks a folder as ours.
const USE_LOCK: &str = "workspace.lock";
/// This folder holds the kernel's and our own temporary files.
const SCRATCH: &str = "scratch";
/// A boundary whose end has been reported may hold the workspace for this much longer.
const RELEASE_WAIT: Duration = Duration::from_millis(500);
/// A folder's rename gets this long to end, while the commands stay paused.
const RENAME_WAIT: Duration = Duration::from_secs(1);
const LOCK_RETRY: Duration = Duration::from_millis(2);
const OVERLAYFS_MAGIC: fs::FsWord = 0x794c_7630;

/// An open workspace. No other process can open it until this is dropped or unlocked.
pub struct Workspace {
    pub(crate) location: Location,
    pub(crate) folder: Tree,
    pub(crate) manifest: Manifest,
    pub(crate) progress: Progress,
    lock: Option<OwnedFd>,
}

impl Workspace {
    /// Opens a workspace that exists. It waits for any other operation on it.
    pub fn open(location: &Location, progress: Progress) -> Result<Self> {
        if let Some((folder, lock)) = lock_folder(location, &progress)?
            && let Some(manifest) = Manifest::read(&folder)?
        {
            return Ok(Self::new(location, folder, manifest, progress, Some(lock)));
        }
        Err(Self::missing(location))
    }

    /// Reads a workspace without waiting for anything. It may change or vanish meanwhile.
    pub(crate) fn peek(location: &Location, progress: Progress) -> Result<Option<Self>> {
        if let Some(folder) = open_folder(location)?
            && let Some(manifest) = Manifest::read(&folder)?
        {
            return Ok(Some(Self::new(location, folder, manifest, progress, None)));
        }
        Ok(None)
    }

    /// Opens a workspace, or prepares a new one, which exists from its first [`Self::save`]. The
    /// second value is true for a new one.
    pub(crate) fn open_or_prepare(location: &Location, progress: Progress) -> Result<(Self, bool)> {
        let (folder, lock) = loop {
            if let Some(locked) = lock_folder(location, &progress)? {
                break locked;
            }
            let mut builder = DirBuilder::new();
            let created = builder.recursive(true).mode(0o700).create(&location.path);
            created.step_with(|| format!("create the workspace's folder {:?}", location.path))?;
        };
        let (manifest, is_new) = match Manifest::read(&folder)? {
            Some(manifest) => {
                // A `chmod -R` or a restored backup may have opened the folder since its creation.
                make_private(&lock)?;
                (manifest, false)
            }
            None => {
                prepare_folder(location, &folder, &lock)?;
                (Manifest::new(location.is_named)?, true)
            }
        };
        let workspace = Self::new(location, folder, manifest, progress, Some(lock));
        if is_new {
            // A removal that was killed may have left something.
            remove_contents(&workspace.folder, &workspace.progress)?;
        }
        Ok((workspace, is_new))
    }

    fn new(
        location: &Location,
        folder: Tree,
        manifest: Manifest,
        progress: Progress,
        lock: Option<OwnedFd>,
    ) -> Self {
        Self {
            location: location.clone(),
            folder,
            manifest,
            progress,
            lock,
        }
    }

    pub(crate) fn missing(location: &Location) -> crate::error::Error {
        crate::error::Error::Refused(format!(
            "there is no workspace {location}; `boundary workspace list` shows the named ones"
        ))
    }

    pub fn image(&self) -> Option<&KeptImage> {
        self.manifest.image.as_ref()
    }

    /// Lets other operations go on. A review that is only being printed needs no lock.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Locks the workspace again and reads its present state, unless another operation has it.
    pub(crate) fn try_relock(&mut self) -> Result<bool> {
        if self.lock.is_none() {
            let lock = self.folder.open_for_reading("".as_ref());
            let lock = lock.step("lock the workspace")?;
            if flock(&lock, FlockOperation::NonBlockingLockExclusive).is_err() {
                return Ok(false);
            }
            let Some(manifest) = Manifest::read(&self.folder)? else {
                return Ok(false);
            };
            (self.lock, self.manifest) = (Some(lock), manifest);
        }
        Ok(true)
    }

    /// Keeps boundaries out until the result is closed. It fails if one is using the workspace.
    pub(crate) fn claim(&self) -> Result<OwnedFd> {
        claim(&self.location, &self.folder)
    }

    pub(crate) fn is_in_use(&self) -> Result<bool> {
        let lock = open_use_lock(&self.folder)?;
        Ok(flock(lock, FlockOperation::NonBlockingLockShared) == Err(Errno::AGAIN))
    }

    /// Waits for an instant at which no folder is half renamed. Whatever was read before this, and is
    /// unchanged after it, was the state at that instant.
    pub(crate) fn await_end_of_rename(&self) -> Result<()> {
        let lock = open_use_lock(&self.folder)?;
        let deadline = Instant::now() + RENAME_WAIT;
        while rename_mark::is_set(lock.as_fd()) {
            if Instant::now() > deadline {
                refuse!(
                    "a folder in the workspace {} is being renamed; try again when that is done",
                    self.location
                );
            }
            std::thread::sleep(LOCK_RETRY);
        }
        Ok(())
    }

    /// Returns the inode number of the PID namespace of the boundary that is using the workspace.
    pub fn pid_namespace_of_boundary(&self) -> Result<Option<u64>> {
        match RunMarker::read(&self.folder)? {
            Some(marker) if self.is_in_use()? => Ok(marker.pid_namespace),
            _ => Ok(None),
        }
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.manifest.write(&self.folder)
    }

    /// Makes `base` the whole state, with an empty upper layer, and saves the manifest. No boundary
    /// may be using the workspace.
    pub(crate) fn start_from(&mut self, base: Option<LayerId>) -> Result<()> {
        let mut manifest = self.manifest.clone();
        (manifest.base, manifest.upper) = (base, LayerId::new()?);
        // Until the write has succeeded, the old layers are the workspace.
        manifest.write(&self.folder)?;
        self.manifest = manifest;
        RunMarker::remove(&self.folder)
    }

    /// Frees the layers that were replaced, and those that a killed operation left.
    pub(crate) fn free_unused_layers(&self) -> Result<()> {
        // Only the manifest on disk can say what is unused.
        if let Some(saved) = Manifest::read(&self.folder)? {
            remove_upper_layers(&self.folder, Some(&saved.upper), &self.progress)?;
        }
        self.store()?.free_unused(&self.progress)
    }

    pub(crate) fn store(&self) -> Result<LayerStore> {
        LayerStore::open(&self.folder.path, self.manifest.shares_layers)
    }

    pub(crate) fn stored_layer(&self, id: &LayerId) -> Result<Tree> {
        LayerStore::layer(&self.folder.path, self.manifest.shares_layers, id)
    }

    pub(crate) fn base_layer(&self) -> Result<Option<Tree>> {
        match &self.manifest.base {
            Some(id) => Ok(Some(self.stored_layer(id)?)),
            None => Ok(None),
        }
    }

    /// The upper layer is created by the first run that needs it.
    pub(crate) fn upper_layer(&self) -> Result<Option<Tree>> {
        self.folder.subtree(self.manifest.upper.name())
    }

    pub(crate) fn make_upper_layer(&self) -> Result<Tree> {
        self.folder.make_subtree(self.manifest.upper.name())
    }

    pub(crate) fn scratch(&self) -> Result<Tree> {
        self.folder.make_subtree(SCRATCH)
    }

    pub(crate) fn scratch_path(&self) -> PathBuf {
        self.folder.path.join(SCRATCH)
    }

    pub(crate) fn find_snapshot(&self, label: &str) -> Result<&Snapshot> {
        let snapshots = &self.manifest.snapshots;
        if let Some(snapshot) = snapshots.iter().find(|snapshot| snapshot.label == label) {
            return Ok(snapshot);
        }
        let location = &self.location;
        refuse!(
            "the workspace {location} has no snapshot {label:?}; `boundary workspace list \
             {location}` shows those that it has"
        )
    }

    /// Removes a workspace, even a damaged one, or finishes a removal that was killed.
    pub(crate) fn remove_at(location: &Location, progress: &Progress) -> Result<()> {
        match lock_folder(location, progress)? {
            Some((folder, _lock)) if folder.has(USE_LOCK)? || folder.list("")?.is_empty() => {
                let _claim = claim(location, &folder)?;
                remove_folder(&folder, progress)
            }
            _ => Err(Self::missing(location)),
        }
    }

    /// Removes a workspace that was prepared and never saved.
    pub(crate) fn discard(&self) {
        let _ = remove_folder(&self.folder, &self.progress);
    }
}

fn open_folder(location: &Location) -> Result<Option<Tree>> {
    let path = match location.path.canonicalize() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        result => result.step_with(|| format!("open the workspace {:?}", location.path))?,
    };
    let Some(folder) = Tree::open(&path)? else {
        if path.exists() {
            refuse!("{path:?} is not a folder, so it cannot hold a workspace");
        }
        return Ok(None);
    };
    // The manifest says which of the host's folders `apply` writes to.
    if fs::fstat(&folder).step("open the workspace")?.st_uid != geteuid().as_raw() {
        refuse!("{path:?} belongs to another user; use a workspace of your own");
    }
    Ok(Some(folder))
}

/// Returns `None` if the folder does not exist, or was removed while we waited for its lock.
fn lock_folder(location: &Location, progress: &Progress) -> Result<Option<(Tree, OwnedFd)>> {
    const STEP: &str = "lock the workspace";
    let Some(folder) = open_folder(location)? else {
        return Ok(None);
    };
    let lock = folder.open_for_reading("".as_ref()).step(STEP)?;
    loop {
        match flock(&lock, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN) => progress.advance("waiting for another operation")?,
            result => break result.step(STEP)?,
        }
        std::thread::sleep(LOCK_RETRY);
    }
    if fs::fstat(&lock).step(STEP)?.st_nlink == 0 {
        return Ok(None);
    }
    Ok(Some((folder, lock)))
}

fn open_use_lock(folder: &Tree) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    folder.try_at("open", USE_LOCK.as_ref(), |folder, name| {
        fs::openat(folder, name, flags | OFlags::CLOEXEC, Mode::RUSR)
    })
}

fn claim(location: &Location, folder: &Tree) -> Result<OwnedFd> {
    let lock = open_use_lock(folder)?;
    let deadline = Instant::now() + RELEASE_WAIT;
    while flock(&lock, FlockOperation::NonBlockingLockExclusive).is_err() {
        if Instant::now() > deadline {
            refuse!(
                "the workspace {location} is in use by a boundary; stop that first, or work in a \
                 fork of the workspace"
            );
        }
        std::thread::sleep(LOCK_RETRY);
    }
    Ok(lock)
}

/// Checks that a folder without a manifest can become a workspace, and marks it as one.
fn prepare_folder(location: &Location, folder: &Tree, opened: &OwnedFd) -> Result<()> {
    let path = &folder.path;
    if !folder.has(USE_LOCK)? && !folder.list("")?.is_empty() {
        refuse!("{path:?} holds other files; give the workspace a new or empty folder");
    }
    let is_overlay = fs::fstatfs(folder).is_ok_and(|stat| stat.f_type == OVERLAYFS_MAGIC);
    let probe = fs::fsetxattr(opened, "user.boundary", b"", XattrFlags::empty());
    if is_overlay || probe == Err(Errno::OPNOTSUPP) {
        let _ = fs::rmdir(path);
        refuse!(
            "the file system of {path:?} cannot hold the layers of an overlay; put the workspace \
             on ext4, XFS or Btrfs, with XDG_STATE_HOME or a path as its name"
        );
    }
    open_use_lock(folder)?;
    make_private(opened)?;
    if !location.is_named {
        // The folder may lie in a work tree.
        folder.replace_file(".gitignore", b"*\n")?;
    }
    Ok(())
}

/// The layers can hold set-id programs, which no other user may reach.
fn make_private(folder: &OwnedFd) -> Result<()> {
    const STEP: &str = "make the workspace private";
    if fs::fstat(folder).step(STEP)?.st_mode & 0o7777 != Mode::RWXU.bits() {
        fs::fchmod(folder, Mode::RWXU).step(STEP)?;
    }
    Ok(())
}

fn remove_upper_layers(folder: &Tree, kept: Option<&LayerId>, progress: &Progress) -> Result<()> {
    for name in folder.list("")? {
        if LayerId::from_name(&name).is_some_and(|id| Some(&id) != kept) {
            remove_all(folder, name, progress)?;
        }
    }
    Ok(())
}

fn remove_contents(folder: &Tree, progress: &Progress) -> Result<()> {
    remove_upper_layers(folder, None, progress)?;
    remove_all(folder, SCRATCH, progress)?;
    LayerStore::remove_own(folder, progress)?;
    RunMarker::remove(folder)
}

/// Removes all that is ours. A folder into which the user has put something else stays.
fn remove_folder(folder: &Tree, progress: &Progress) -> Result<()> {
    Manifest::remove(folder)?;
    remove_contents(folder, progress)?;
    let path: &Path = &folder.path;
    if LayerStore::is_beside(path) {
        LayerStore::open(path, true)?.free_unused(progress)?;
    }
    for name in [".gitignore", USE_LOCK] {
        let _ = fs::unlinkat(folder, name, AtFlags::empty());
    }
    let _ = fs::rmdir(path);
    Ok(())
}
