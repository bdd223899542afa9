//! One boundary's use of an image, from before its mounts until after its end.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use boundary_image::{IdRange, Scratch, Store};
use boundary_report::ImageReport;
use boundary_sandbox::{KeptLayers, Sandbox};
use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use boundary_sys::file_clock;
use boundary_sys::sandbox::map_ids_of_mount;
use rustix::fs::{CWD, Mode, getxattr, mkdir};
use rustix::io::Errno;
use rustix::mount::{OpenTreeFlags, open_tree};

use super::claim::{Claim, ClaimedPaths};
use super::owners::Reclaimer;
use crate::error::Result;
use crate::runtime::user_namespace::{self, IdMaps, override_own_permissions};
use crate::spec::id_range::may_map_any_id;
use crate::spec::image::ImageSpec;

pub(crate) fn id_maps(image: &ImageSpec) -> IdMaps {
    match image.ids {
        Some(range) => IdMaps::of_image(range),
        None => IdMaps::single(image.single_id),
    }
}

pub(crate) struct ImageSession {
    image: ImageSpec,
    /// This takes the writes to the root, if neither a workspace nor a tmpfs does.
    scratch: Option<(Store, Scratch)>,
    /// The folders of our own, in which an image's ids rightly own files.
    own_folders: Vec<PathBuf>,
    writable: ClaimedPaths,
    /// This is set if other ids can come to own files of the host, and there is a store to note it in.
    claim: Option<Claim>,
}

impl ImageSession {
    pub(crate) fn begin(
        image: ImageSpec,
        sandbox: &mut Sandbox,
        has_workspace: bool,
        own_folders: Vec<PathBuf>,
    ) -> Result<Self> {
        let mut scratch = None;
        if !has_workspace && !has_tmpfs_with_attributes() {
            let store = Store::open_or_create()?;
            let folder = store.create_scratch()?;
            sandbox.keep_in("/".into(), temporary_layers(folder.path())?);
            scratch = Some((store, folder));
        }
        let writable = ClaimedPaths::new(file_clock::coarse_now(), sandbox.writable_on_host());
        let mut claim = None;
        if image.ids.is_some() && writable.paths().next().is_some() {
            claim = Claim::take(&writable).ok();
        }
        Ok(Self {
            image,
            scratch,
            own_folders,
            writable,
            claim,
        })
    }

    /// Root's folder has the files of an image's users under their own ids, which on the host are
    /// other people's. This shows them under the ids of the range instead. It forks a helper.
    pub(crate) fn shift_owners_of_folder(&self, sandbox: &mut Sandbox) {
        let (Some(range), None, [folder]) =
            (self.image.ids, &self.image.stored, &self.image.layers[..])
        else {
            return;
        };
        if !may_map_any_id() {
            return;
        }
        match shifted_mount(folder, range) {
            Ok(mount) => sandbox.set_image_mount(mount),
            Err(error) => print_line(format_args!(
                "warning: only root's own files in {folder:?} can be changed inside: {error}"
            )),
        }
    }

    pub(crate) fn has_id_range(&self) -> bool {
        self.image.ids.is_some()
    }

    pub(crate) fn report(&self) -> ImageReport {
        self.image.report()
    }

    /// Gives the caller all that the image's other users have left in the host's folders. The
    /// launcher calls this once the tree is gone, or else the boundary process, with `is_inside`.
    pub(crate) fn reclaim_host_files(&self, sandbox: &Sandbox, is_inside: bool) {
        let Some(mut range) = self.image.ids else {
            return;
        };
        if !sandbox.sees_host() {
            return;
        }
        if is_inside {
            (range.first_uid, range.first_gid) = (1, 1);
        }
        let reclaim = |writable: &ClaimedPaths, in_use: &[PathBuf]| {
            if !is_inside {
                let _ = override_own_permissions();
            }
            let skipped = [&self.own_folders, in_use].concat();
            let reclaimer = Reclaimer::new(range, writable.since, &skipped);
            for path in writable.paths() {
                if !in_use.iter().any(|used| path.starts_with(used))
                    && let Err(error) = reclaimer.reclaim_tree(path)
                {
                    print_line(format_args!("warning: {error}"));
                }
            }
        };
        let is_owed = sandbox.has_used_other_ids();
        let is_settled = self
            .claim
            .as_ref()
            .is_some_and(|claim| claim.end(is_owed, reclaim).is_ok());
        if is_owed && !is_settled {
            reclaim(&self.writable, &[]);
        }
    }

    /// Throws the writes to the root away, once the boundary process is gone.
    pub(crate) fn end(self) {
        if let Some((store, folder)) = self.scratch {
            drop(folder);
            let _ = override_own_permissions();
            let _ = store.remove_unused_scratch();
        }
    }
}

/// Before Linux 6.6 a tmpfs has no user attributes, without which no package can be installed on an
/// overlay of it.
fn has_tmpfs_with_attributes() -> bool {
    let no_value: &mut [u8] = &mut [];
    getxattr("/dev/shm", "user.overlay.opaque", no_value) != Err(Errno::OPNOTSUPP)
}

fn temporary_layers(folder: &Path) -> Result<KeptLayers, StepError> {
    let (upper, work) = (folder.join("upper"), folder.join("work"));
    for path in [&upper, &work] {
        mkdir(path, Mode::RWXU).step_with(|| format!("create {path:?}"))?;
    }
    Ok(KeptLayers {
        upper,
        work,
        base: None,
        is_new: true,
    })
}

fn shifted_mount(folder: &Path, range: IdRange) -> Result<OwnedFd, StepError> {
    const STEP: &str = "map the owners of its files";
    let namespace = user_namespace::create(IdMaps::of_image(range))?;
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mount = open_tree(CWD, folder, flags).step(STEP)?;
    map_ids_of_mount(&mount, namespace.as_fd()).step(STEP)?;
    Ok(mount)
}
