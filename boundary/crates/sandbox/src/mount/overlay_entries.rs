//! Gives each entry that needs an overlay its detached mount, before any entry is placed.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, Gid, Uid};
use rustix::io::{self, Errno};
use rustix::process::getegid;

use super::calls::{NO_SUID_OR_DEVICES, READ_ONLY, clone_restricted, is_folder};
use super::kept::OpenLayers;
use super::lower_folders::{MountPointLayer, shallow_copy};
use super::overlay;
use super::tmpfs::Tmpfs;
use crate::config::Namespaces;
use crate::layout::{Entry, Overlay, Purpose, View};
use crate::mount_table::MountTable;

/// The kernel shows this number for an id that the user namespace does not map.
const UNMAPPED_ID: u32 = 65_534;

/// An entry that has yet to be placed.
pub(super) struct PendingEntry<'a> {
    pub(super) entry: &'a Entry,
    /// The detached mount, if the entry shows a part of the host or of a workspace. For an overlay
    /// this is the host's folder until [`OverlayMaker::create_all`] has run.
    pub(super) source: Option<OwnedFd>,
    /// These mounts of an overlay belong at their paths below the entry's.
    pub(super) submounts: Vec<(PathBuf, OwnedFd)>,
    /// This is set if a workspace keeps the entry's folder.
    pub(super) layers: Option<OpenLayers>,
}

/// An overlay that the kernel refused, whose folder is shown read-only instead, or something that
/// the kernel refuses in every overlay.
pub(crate) struct RefusedOverlay {
    pub(crate) error: StepError,
    pub(crate) is_required: bool,
}

pub(super) struct OverlayMaker<'a> {
    pub(super) tmpfs: &'a mut Tmpfs,
    pub(super) namespaces: &'a Namespaces,
    pub(super) owner: Option<(Uid, Gid)>,
    pub(super) refused: Vec<RefusedOverlay>,
    /// The device number of each overlay that a workspace keeps.
    pub(super) kept_devices: Vec<u64>,
}

impl OverlayMaker<'_> {
    pub(super) fn create_all(&mut self, pending: &mut [PendingEntry]) -> Result<(), StepError> {
        let mut mounts = None;
        for position in 0..pending.len() {
            let entry = pending[position].entry;
            let layers = pending[position].layers.take();
            let step = || format!("keep {:?} in the workspace", entry.path);
            let (View::Overlay(overlay), Some(host)) = (&entry.view, &pending[position].source)
            else {
                if let Some(layers) = layers {
                    let layer = self.mount_point_layer(entry, pending).step_with(step)?;
                    let mount = self.create_kept(&layers, &layer).step_with(step)?;
                    pending[position].source = Some(mount);
                }
                continue;
            };
            let created = match layers {
                Some(layers) => {
                    let mount = self
                        .keep_host_folder(&layers, overlay, host)
                        .step_with(step);
                    // No mode can do without this, since the command's work would be lost.
                    if overlay.purpose == Purpose::Granted
                        && let Err(error) = mount
                    {
                        return Err(error);
                    }
                    mount.map(|mount| (mount, Vec::new()))
                }
                None => {
                    let mounts = match &mounts {
                        Some(mounts) => mounts,
                        None => mounts.insert(MountTable::read().step("list the mounts")?),
                    };
                    let (tmpfs, namespaces) = (&mut *self.tmpfs, self.namespaces);
                    overlay::create_tree(tmpfs, &entry.path, overlay, host, mounts, namespaces)
                        .map(|tree| (tree.top, tree.submounts))
                }
            };
            let (top, submounts) = match created {
                Ok(created) => created,
                Err(error) => (self.read_only_instead(overlay, host, error)?, Vec::new()),
            };
            (pending[position].source, pending[position].submounts) = (Some(top), submounts);
        }
        if mounts.is_some()
            && let Err(error) = overlay::check_folders_can_be_replaced(self.namespaces)
        {
            self.refused.push(RefusedOverlay {
                error,
                is_required: false,
            });
        }
        Ok(())
    }

    fn read_only_instead(
        &mut self,
        overlay: &Overlay,
        host: &OwnedFd,
        error: StepError,
    ) -> Result<OwnedFd, StepError> {
        self.refused.push(RefusedOverlay {
            error,
            is_required: overlay.purpose == Purpose::Granted,
        });
        clone_restricted(host, "", READ_ONLY | NO_SUID_OR_DEVICES)
            .step_with(|| format!("bring {:?} into the sandbox", overlay.source))
    }

    fn keep_host_folder(
        &mut self,
        layers: &OpenLayers,
        overlay: &Overlay,
        host: &OwnedFd,
    ) -> std::io::Result<OwnedFd> {
        if overlay.purpose == Purpose::Granted {
            self.warn_if_group_is_unmapped(overlay, host);
        }
        let mount = if overlay.is_shallow_copy {
            let copy = shallow_copy(self.tmpfs, host)?;
            self.create_kept(layers, &copy)?
        } else {
            self.create_kept(layers, host)?
        };
        for name in overlay.excluded {
            // The layout also hides these names, which covers any that cannot be removed.
            let _ = fs::unlinkat(&mount, *name, AtFlags::empty());
        }
        Ok(mount)
    }

    /// The kernel cannot copy a file to the upper layer if the user namespace lacks its group.
    fn warn_if_group_is_unmapped(&self, overlay: &Overlay, host: &OwnedFd) {
        if matches!(self.namespaces, Namespaces::Unprivileged)
            && fs::fstat(host).is_ok_and(|stat| stat.st_gid == UNMAPPED_ID)
            && getegid().as_raw() != UNMAPPED_ID
        {
            print_line(format_args!(
                "warning: {:?} belongs to a group other than your own, and a workspace cannot change \
                 files of such a group; run under `newgrp`, or delegate the group in /etc/subgid",
                overlay.source
            ));
        }
    }

    fn create_kept(&mut self, layers: &OpenLayers, lower: &OwnedFd) -> std::io::Result<OwnedFd> {
        let mount = match layers.create_overlay(self.tmpfs, lower) {
            Err(Errno::INVAL) => {
                return Err(std::io::Error::other(
                    "the kernel refuses an overlay of it; the folder may have a mount below it or \
                     be on two overlays already, or the workspace's file system may not support one",
                ));
            }
            result => result?,
        };
        self.kept_devices.push(fs::fstat(&mount)?.st_dev);
        Ok(mount)
    }

    /// Returns a folder with all that the layout puts directly into a replaced folder.
    fn mount_point_layer(
        &mut self,
        replaced: &Entry,
        pending: &[PendingEntry],
    ) -> io::Result<OwnedFd> {
        let is_shared = replaced.view == View::SharedTmpfs;
        let mode = if is_shared { 0o1777 } else { 0o700 };
        let layer = MountPointLayer::new(self.tmpfs, mode, self.owner)?;
        if !is_shared {
            layer.give_to_owner(&layer.top, "")?;
        }
        // Outer entries come first, and what lies in one of them needs no place here.
        let mut inner_mounts: Vec<&Path> = Vec::new();
        for PendingEntry { entry, source, .. } in pending {
            let Ok(relative) = entry.path.strip_prefix(&replaced.path) else {
                continue;
            };
            let is_further_in = inner_mounts.iter().any(|inner| relative.starts_with(inner));
            let needs_a_place = !entry.view.is_cover() && !matches!(entry.view, View::Replaced(_));
            if needs_a_place && !is_further_in && entry.path != replaced.path {
                layer.add(relative, &entry.view, source.as_ref().is_none_or(is_folder))?;
                inner_mounts.push(relative);
            }
        }
        Ok(layer.top)
    }
}
