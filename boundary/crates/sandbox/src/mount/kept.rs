//! Creates the overlays whose changes go to a workspace on disk.

use std::os::fd::OwnedFd;
use std::path::Path;

use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, Uid};
use rustix::io::{self, Errno};
use rustix::mount::{self, FsMountFlags, FsOpenFlags};

use super::calls::{NO_SUID_OR_DEVICES, attach, open_path, open_without_links};
use super::tmpfs::Tmpfs;
use crate::config::KeptLayers;

/// The stored layers are read without the kernel, so they must not use these features, which some
/// kernels turn on by default. The last would also make each new folder hide the host's.
const FEATURES_TURNED_OFF: [&str; 3] = ["index", "metacopy", "xino"];

/// The folders of [`KeptLayers`], opened in the mount namespace in which they are used.
pub(super) struct OpenLayers {
    pub(super) upper: OwnedFd,
    pub(super) work: OwnedFd,
    pub(super) base: Option<OwnedFd>,
    is_new: bool,
}

impl OpenLayers {
    pub(super) fn open(layers: &KeptLayers) -> io::Result<Self> {
        let open = |path: &Path| open_without_links(CWD, path);
        Ok(Self {
            upper: open(&layers.upper)?,
            work: open(&layers.work)?,
            base: layers.base.as_deref().map(open).transpose()?,
            is_new: layers.is_new,
        })
    }

    /// The top of an overlay takes its mode and owner from the upper folder, so a new one gets
    /// those of `lower`.
    pub(super) fn prepare_top(&self, lower: &OwnedFd) -> io::Result<()> {
        if self.is_new {
            let stat = fs::fstat(lower)?;
            let (uid, gid) = (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
            let _ = fs::chownat(&self.upper, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH);
            fs::chmod(proc_fd_path(&self.upper), Mode::from_raw_mode(stat.st_mode))?;
        }
        Ok(())
    }

    /// Returns a detached overlay of these layers on the folder `lower`.
    pub(super) fn create_overlay(&self, tmpfs: &mut Tmpfs, lower: &OwnedFd) -> io::Result<OwnedFd> {
        self.prepare_top(lower)?;
        match self.mount_on(lower) {
            // The kernel refuses a layer that lies inside another, as it does if the workspace is
            // stored in the folder that it keeps. An overlay of that folder counts as another place.
            Err(Errno::LOOP) => {
                let _ = fs::unlinkat(&self.work, "work/incompat/volatile/dirty", AtFlags::empty());
                let _ = fs::unlinkat(&self.work, "work/incompat/volatile", AtFlags::REMOVEDIR);
                self.mount_on(&read_only_overlay(tmpfs, lower)?)
            }
            result => result,
        }
    }

    fn mount_on(&self, lower: &OwnedFd) -> io::Result<OwnedFd> {
        let context = new_context(self.base.iter().chain([lower]))?;
        mount::fsconfig_set_string(&context, "upperdir", proc_fd_path(&self.upper))?;
        mount::fsconfig_set_string(&context, "workdir", proc_fd_path(&self.work))?;
        // Otherwise unmounting waits until the whole file system is on disk, and no stop could
        // keep its bound.
        mount::fsconfig_set_flag(&context, "volatile")?;
        finish(&context)
    }
}

fn read_only_overlay(tmpfs: &mut Tmpfs, folder: &OwnedFd) -> io::Result<OwnedFd> {
    // An overlay without an upper layer needs two lower ones.
    let empty = Tmpfs::path_of(&tmpfs.create_folder(0o755)?);
    let overlay = finish(&new_context([folder, &open_path(&empty)?].into_iter())?)?;
    // Before Linux 6.15, a layer must be attached somewhere.
    attach(&overlay, &Tmpfs::path_of(&tmpfs.create_folder(0o755)?))?;
    Ok(overlay)
}

fn new_context<'a>(lower_layers: impl Iterator<Item = &'a OwnedFd>) -> io::Result<OwnedFd> {
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let paths: Vec<_> = lower_layers
        .map(|layer| proc_fd_path(layer).into_os_string())
        .collect();
    mount::fsconfig_set_string(&context, "lowerdir", paths.join(":".as_ref()))?;
    // Root uses the same attributes as anyone else, so that the layers have one format.
    mount::fsconfig_set_flag(&context, "userxattr")?;
    for feature in FEATURES_TURNED_OFF {
        mount::fsconfig_set_string(&context, feature, "off")?;
    }
    Ok(context)
}

fn finish(context: &OwnedFd) -> io::Result<OwnedFd> {
    mount::fsconfig_create(context)?;
    mount::fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, NO_SUID_OR_DEVICES)
}
