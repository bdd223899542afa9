//! Carries out a [`Layout`] in the boundary's mount namespace.
//!
//! Each part of the host that is to be shown is first cloned as a detached mount. The whole tree is
//! then made read-only, and the entries are placed on it from the outside in.

mod calls;
mod image;
mod kept;
mod lower_folders;
mod mount_points;
mod overlay;
mod overlay_entries;
mod own_files;
mod proc;
mod real_paths;
mod terminals;
mod tmpfs;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox::make_mount_writable;
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, Uid};
use rustix::io::{self, Errno};
use rustix::mount::{self, MountAttrFlags, MountPropagationFlags};
use rustix::process::umask;

use self::calls::{
    NO_SUID, NO_SUID_OR_DEVICES, READ_ONLY, attach, clone_restricted, clone_tree, create_file,
    exists, file_type_at, open_path, open_without_links, restrict_tree,
};
pub(crate) use self::calls::{is_folder, mount_of};
use self::image::{OpenImage, find_hidden_paths};
use self::kept::OpenLayers;
use self::mount_points::{change_root, ensure_folder, errno_of, mount_at};
use self::overlay_entries::{OverlayMaker, PendingEntry, RefusedOverlay};
pub(crate) use self::own_files::OwnFiles;
pub(crate) use self::proc::open_process_folders;
use self::real_paths::RealPaths;
use self::tmpfs::Tmpfs;
use crate::config::{KeptLayers, KeptRole, Namespaces};
use crate::layout::{Entry, Layout, View};
use crate::machine_steps::MAKE_READ_ONLY;

/// A layout, with everything else that mounting it depends on.
pub(crate) struct Mounter<'a> {
    pub(crate) layout: &'a Layout,
    /// The real path of the folder that becomes `/`.
    pub(crate) root: Option<&'a Path>,
    /// This user, if given, owns the private folders and the new files.
    pub(crate) owner: Option<(Uid, Gid)>,
    /// The new folders and the overlays together can hold this many bytes.
    pub(crate) tmpfs_size: Option<u64>,
    pub(crate) namespaces: &'a Namespaces,
    /// The layers on disk of each folder that has any, by its path in the sandbox.
    pub(crate) kept_layers: &'a BTreeMap<PathBuf, KeptLayers>,
    /// This detached mount stands for the only layer of the image.
    pub(crate) image_mount: Option<&'a OwnedFd>,
}

/// What mounting a layout leaves to its caller.
pub(crate) struct Mounted {
    pub(crate) refused_overlays: Vec<RefusedOverlay>,
    /// The device number of each overlay that a workspace keeps.
    pub(crate) kept_devices: Vec<u64>,
    /// This is set for an image.
    pub(crate) own_files: Option<OwnFiles>,
    /// These must stay open, or the host's terminals lose their place in `/dev/pts`.
    pub(crate) reserved_terminals: Vec<OwnedFd>,
    /// A detached copy of the host's tree. It is kept if commands can change the host under paths
    /// that are not the host's.
    pub(crate) host_tree: Option<OwnedFd>,
}

impl Mounter<'_> {
    pub(crate) fn mount(&self) -> Result<Mounted, StepError> {
        // The modes of the new files must not depend on the caller's umask.
        let callers_umask = umask(Mode::empty());
        let result = self.mount_entries();
        umask(callers_umask);
        result
    }

    fn mount_entries(&self) -> Result<Mounted, StepError> {
        // Otherwise a mount that the host makes later would appear here, and be writable.
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount::mount_change(c"/", private).step("detach from the host's mounts")?;

        // What lies below the tmpfs's mount point is opened before that covers it.
        let mut pending = self.open_sources()?;
        let root = match self.root.or(self.root_for_new_folders()) {
            Some(path) => Some(open_path(path).step_with(|| format!("use {path:?} for --root"))?),
            None => None,
        };
        let image = match &self.layout.image {
            Some(image) => Some(OpenImage::open(
                image,
                self.kept_layers.get(Path::new("/")),
            )?),
            None => None,
        };
        let mut host_tree = None;
        let is_writable = |entry: &Entry| entry.view == View::Writable;
        if self.layout.has_moved_entries() && self.layout.entries().iter().any(is_writable) {
            host_tree = Some(clone_tree(CWD, "/").step("keep the host's tree")?);
        }
        let mut tmpfs = Tmpfs::mount(self.tmpfs_size).step("mount a tmpfs")?;
        let mut overlays = OverlayMaker {
            tmpfs: &mut tmpfs,
            namespaces: self.namespaces,
            owner: self.owner,
            refused: Vec::new(),
            kept_devices: Vec::new(),
        };
        overlays.create_all(&mut pending)?;
        let (refused_overlays, mut kept_devices) = (overlays.refused, overlays.kept_devices);

        let mut own_files = None;
        if let Some(image) = image {
            let device = image.become_root(&mut tmpfs, self.image_mount)?;
            if self.layout.has_workspace {
                kept_devices.push(device);
            }
            own_files = Some(OwnFiles::of_image(&tmpfs, &pending).step("list the overlays")?);
        } else {
            // Clones and overlays take their flags from the host's mounts, so this must follow them.
            self.restrict_host_tree()?;
            make_mount_writable(&tmpfs).step("mount a tmpfs")?;
        }
        if let Some(root) = root {
            change_root(&mut tmpfs, &root).step("change to --root")?;
        }
        self.hide_matches_in_image(&mut tmpfs)?;
        let reserved_terminals = self.place_all(&mut tmpfs, pending)?;
        tmpfs.finish().step("make the new folders read-only")?;
        Ok(Mounted {
            refused_overlays,
            kept_devices,
            own_files,
            reserved_terminals,
            host_tree,
        })
    }

    /// Returns `/` if a mount needs a new folder at the top of the host's tree, which takes a
    /// mirror of that tree.
    fn root_for_new_folders(&self) -> Option<&'static Path> {
        let needs_new_folder = |entry: &Entry| {
            entry.moved_from.is_some() && !exists(&PathBuf::from_iter(entry.path.iter().take(2)))
        };
        let is_needed =
            self.layout.image.is_none() && self.layout.entries().iter().any(needs_new_folder);
        is_needed.then_some(Path::new("/"))
    }

    fn hide_matches_in_image(&self, tmpfs: &mut Tmpfs) -> Result<(), StepError> {
        let Some(image) = &self.layout.image else {
            return Ok(());
        };
        for path in find_hidden_paths(image)? {
            self.cover(tmpfs, &Entry::new(&path, View::Hidden), &path)
                .step_with(|| format!("hide {path:?} in the image"))?;
        }
        Ok(())
    }

    /// Places the entries, and returns the descriptors that reserve the terminals' places.
    fn place_all(
        &self,
        tmpfs: &mut Tmpfs,
        pending: Vec<PendingEntry>,
    ) -> Result<Vec<OwnedFd>, StepError> {
        let mut real_paths = RealPaths::default();
        let mut reserved_terminals = Vec::new();
        for pending in pending {
            let entry = pending.entry;
            if !self.check_route(entry)? {
                continue;
            }
            let step = || format!("set up {:?} in the sandbox", entry.path);
            // These paths were not looked up when they were planned, so they may have links in them.
            let path = if self.layout.image.is_some() || entry.moved_from.is_some() {
                real_paths.place_of(entry).step_with(step)?
            } else {
                entry.path.clone()
            };
            if entry.moved_from.is_some()
                && let Some(source) = &pending.source
            {
                check_same_kind(source, &path).step_with(step)?;
            }
            reserved_terminals.extend(self.place(tmpfs, pending, &path).step_with(step)?);
        }
        Ok(reserved_terminals)
    }

    /// An earlier command may have left a link in a kept folder, which must not redirect a mount.
    /// This returns false for an entry that has no use behind such a link.
    fn check_route(&self, Entry { path, view, .. }: &Entry) -> Result<bool, StepError> {
        let mut above = path.ancestors().skip(1);
        // An image has links of its own, which `RealPaths` follows.
        let is_kept = |folder: &&Path| {
            self.layout
                .kept
                .get(*folder)
                .is_some_and(|role| *role != KeptRole::Image)
        };
        let Some(kept) = above.find(is_kept) else {
            return Ok(true);
        };
        // With another root, the way to the kept folder may lead through that root's own links.
        let relative = path.strip_prefix(kept).unwrap_or(path);
        let Ok(top) = open_path(kept) else {
            return Ok(true);
        };
        let is_redirected = |path: &Path| open_without_links(&top, path).err() == Some(Errno::LOOP);
        if view.is_cover() || matches!(view, View::Link(_) | View::File(_)) {
            return Ok(!relative.parent().is_some_and(is_redirected));
        }
        if is_redirected(relative) {
            return Err(StepError::because(
                format!("set up {path:?} in the sandbox"),
                "the workspace has a link on the way to it; restore a snapshot, or delete the link \
                 in a run that does not need this path",
            ));
        }
        Ok(true)
    }

    /// Places an entry. For a pseudo-terminal, this returns the descriptor that reserves its place.
    fn place(
        &self,
        tmpfs: &mut Tmpfs,
        pending: PendingEntry,
        path: &Path,
    ) -> io::Result<Option<OwnedFd>> {
        let Some(mount) = pending.source else {
            self.create_entry(tmpfs, pending.entry, path)?;
            return Ok(None);
        };
        if let Some(number) = terminals::number_of(path) {
            return terminals::place(tmpfs, &mount, path, number);
        }
        mount_at(tmpfs, &mount, path)?;
        for (relative, submount) in pending.submounts {
            attach(&submount, &path.join(relative))?;
        }
        Ok(None)
    }

    fn open_sources(&self) -> Result<Vec<PendingEntry<'_>>, StepError> {
        let mut pending = Vec::new();
        for entry in self.layout.entries() {
            // An entry for `/` takes effect in `restrict_host_tree`.
            if is_root(entry) {
                continue;
            }
            let source = open_source(entry)
                .step_with(|| format!("bring {:?} into the sandbox", entry.host_path()))?;
            let mut layers = None;
            if let Some(kept) = self.kept_layers.get(&entry.path)
                && !entry.view.is_cover()
                && entry.view != View::Folder
            {
                layers = Some(OpenLayers::open(kept).step("open the workspace's layers")?);
            }
            pending.push(PendingEntry {
                entry,
                source,
                submounts: Vec::new(),
                layers,
            });
        }
        Ok(pending)
    }

    /// Makes the host's tree read-only. If `/` is to be writable, only `/proc` and `/sys` are.
    fn restrict_host_tree(&self) -> Result<(), StepError> {
        let is_root_writable = self
            .layout
            .entries()
            .iter()
            .any(|entry| is_root(entry) && entry.view == View::Writable);
        if !is_root_writable {
            return restrict_path("/", NO_SUID_OR_DEVICES | READ_ONLY).step(MAKE_READ_ONLY);
        }
        restrict_path("/", NO_SUID_OR_DEVICES).step(MAKE_READ_ONLY)?;
        for path in ["/proc", "/sys"] {
            match restrict_path(path, READ_ONLY) {
                // The folder is missing, or nothing is mounted on it.
                Err(Errno::NOENT | Errno::INVAL) => {}
                result => result.step("make /proc and /sys read-only")?,
            }
        }
        Ok(())
    }

    /// Places an entry that takes nothing from the host, at the path to which its own leads.
    fn create_entry(&self, tmpfs: &mut Tmpfs, entry: &Entry, path: &Path) -> io::Result<()> {
        match &entry.view {
            View::SharedTmpfs => {
                let folder = tmpfs.writable_folder(0o1777)?;
                mount_at(tmpfs, &folder, path)
            }
            View::PrivateTmpfs => {
                let folder = tmpfs.writable_folder(0o700)?;
                self.give_to_owner(&folder)?;
                mount_at(tmpfs, &folder, path)
            }
            View::ReadOnlyTmpfs => {
                let folder = tmpfs.read_only_folder()?;
                mount_at(tmpfs, &folder, path)
            }
            View::Devpts => terminals::mount_devpts(tmpfs, path),
            View::File(text) => self.write_file(tmpfs, path, text),
            View::Replaced(text) => replace_file(tmpfs, path, text),
            View::Link(target) => create_link(tmpfs, path, target),
            View::Hidden | View::Sealed | View::Pinned => self.cover(tmpfs, entry, path),
            View::Folder => ensure_folder(tmpfs, path),
            // These have a source, so the caller has mounted them.
            View::Writable | View::ReadOnly | View::Device | View::Overlay(_) => Ok(()),
        }
    }

    /// Hides, seals or pins whatever is at `path`.
    fn cover(&self, tmpfs: &mut Tmpfs, entry: &Entry, path: &Path) -> io::Result<()> {
        let Some(file_type) = file_type_at(path) else {
            return Ok(());
        };
        let is_unreadable = self.layout.repositories.unreadable.contains(&entry.path);
        let cover = match entry.view {
            // Root in an image can read a file of any mode, but no device on such a mount.
            View::Hidden if is_unreadable && self.layout.image.is_some() => {
                clone_restricted(CWD, "/dev/null", NO_SUID_OR_DEVICES)
            }
            View::Hidden if is_unreadable => tmpfs.unreadable(file_type),
            View::Hidden if file_type == FileType::Directory => tmpfs.read_only_folder(),
            View::Hidden => tmpfs.read_only_file(),
            View::Sealed => clone_restricted(CWD, path, READ_ONLY),
            _ => clone_tree(CWD, path),
        };
        match cover.and_then(|cover| attach(&cover, path)) {
            // The host's sockets come and go, and one that has gone needs no cover.
            Err(_) if !exists(path) => Ok(()),
            result => result,
        }
    }

    fn write_file(&self, tmpfs: &Tmpfs, path: &Path, text: &[u8]) -> io::Result<()> {
        if exists(path) || !self.create_parents_in_tmpfs(tmpfs, path)? {
            return Ok(());
        }
        let file = create_file(CWD, path)?;
        self.give_to_owner(&file)?;
        File::from(file).write_all(text).map_err(errno_of)
    }

    /// Creates the folders above `path` for the command's user. It returns false, and creates
    /// nothing, if a grant has put a folder of the host there, which must stay unchanged.
    fn create_parents_in_tmpfs(&self, tmpfs: &Tmpfs, path: &Path) -> io::Result<bool> {
        let Some(parent) = path.parent() else {
            return Ok(false);
        };
        if exists(parent) {
            return Ok(tmpfs.contains(parent));
        }
        if !self.create_parents_in_tmpfs(tmpfs, parent)? {
            return Ok(false);
        }
        fs::mkdir(parent, Mode::from_raw_mode(0o755))?;
        self.give_to_owner(&open_path(parent)?)?;
        Ok(true)
    }

    fn give_to_owner(&self, file: &OwnedFd) -> io::Result<()> {
        match self.owner {
            Some((uid, gid)) => fs::chownat(file, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH),
            None => Ok(()),
        }
    }
}

fn is_root(entry: &Entry) -> bool {
    entry.path.parent().is_none()
}

/// The kernel's own refusal of these mounts says only "Invalid argument".
fn check_same_kind(source: &OwnedFd, path: &Path) -> std::io::Result<()> {
    let problem = match (is_folder(source), file_type_at(path)) {
        (true, Some(found)) if !found.is_dir() => "a folder cannot be mounted on a file",
        (false, Some(FileType::Directory)) => "a file cannot be mounted on a folder",
        _ => return Ok(()),
    };
    Err(std::io::Error::other(problem))
}

fn restrict_path(path: &str, flags: MountAttrFlags) -> io::Result<()> {
    restrict_tree(&open_path(path)?, flags)
}

/// Opens the part of the host that an entry shows, if it shows one.
fn open_source(entry: &Entry) -> io::Result<Option<OwnedFd>> {
    let path = entry.host_path();
    // A device that the layout names is meant to be used.
    let flags = if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
        NO_SUID
    } else {
        NO_SUID_OR_DEVICES
    };
    let source = match &entry.view {
        View::Writable => clone_restricted(CWD, path, flags)?,
        View::ReadOnly | View::Device => clone_restricted(CWD, path, flags | READ_ONLY)?,
        View::Overlay(overlay) => open_path(&overlay.source)?,
        _ => return Ok(None),
    };
    Ok(Some(source))
}

fn replace_file(tmpfs: &mut Tmpfs, path: &Path, text: &[u8]) -> io::Result<()> {
    let folder = tmpfs.create_folder(0o755)?;
    let name = Path::new(&folder).join("file");
    let mut file = File::from(create_file(&*tmpfs, &name)?);
    file.write_all(text).map_err(errno_of)?;
    drop(file);
    attach(&clone_restricted(&*tmpfs, &name, READ_ONLY)?, path)
}

fn create_link(tmpfs: &mut Tmpfs, path: &Path, target: &Path) -> io::Result<()> {
    if exists(path) {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        ensure_folder(tmpfs, parent)?;
    }
    fs::symlink(target, path)
}
