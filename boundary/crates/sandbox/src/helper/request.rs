//! Finds out what a call wants renamed, and does that if it is a folder of the workspace.

use std::os::fd::RawFd;
use std::path::PathBuf;

use boundary_sys::seccomp_listener::Call;
use rustix::fs::{self, RenameFlags};
use rustix::io::{self, Errno};

use super::caller::Caller;
use super::place::Place;
use super::rebuild;
use crate::mount::mount_of;

/// The system calls that rename.
pub(super) const CALLS: &[libc::c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    libc::SYS_renameat,
    libc::SYS_renameat2,
];

pub(super) struct FolderRename<'a> {
    from: PathBuf,
    to: PathBuf,
    flags: RenameFlags,
    devices: &'a [u64],
}

impl<'a> FolderRename<'a> {
    /// Returns `None` unless the call may move a folder of one of these devices.
    pub(super) fn of(call: &Call, caller: &Caller, devices: &'a [u64]) -> Option<Self> {
        let [first, second, third, fourth, fifth, _] = call.arguments;
        let ((from_start, from), (to_start, to)) = match call.number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => ((libc::AT_FDCWD, first), (libc::AT_FDCWD, second)),
            _ => ((first as RawFd, second), (third as RawFd, fourth)),
        };
        let mut flags = RenameFlags::empty();
        if call.number == libc::SYS_renameat2 {
            flags = RenameFlags::from_bits(fifth as u32)?;
        }
        let from = caller.read_path(from_start, from).ok()?;
        let source = Place::open(caller, &from, devices).ok()?;
        if !source.is_folder() && !flags.contains(RenameFlags::EXCHANGE) {
            return None;
        }
        Some(Self {
            to: caller.read_path(to_start, to).ok()?,
            from,
            flags,
            devices,
        })
    }

    /// The paths are looked up again here, because this runs with the caller's ids.
    pub(super) fn carry_out(
        &self,
        caller: &Caller,
        is_wanted: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        let from = Place::open(caller, &self.from, self.devices)?;
        let to = Place::open(caller, &self.to, self.devices)?;
        // The kernel protects only the mount points of our own mount namespace from us.
        let mount = mount_of(&from.folder, "")?;
        if mount_of(&to.folder, "")? != mount
            || from.is_outside_mount(mount)
            || to.is_outside_mount(mount)
        {
            return Err(Errno::BUSY);
        }
        let rename = || fs::renameat_with(&from.folder, from.name, &to.folder, to.name, self.flags);
        let mut result = rename();
        let mut moved = vec![&from];
        if self.flags.contains(RenameFlags::EXCHANGE) {
            moved.push(&to);
        }
        for place in moved {
            if result == Err(Errno::XDEV) && place.is_folder() {
                rebuild::in_upper_layer(&place.folder, place.name, is_wanted)?;
                result = rename();
            }
        }
        result
    }
}
