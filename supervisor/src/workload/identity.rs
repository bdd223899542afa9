//! Changes the new process to the user that the command is to run as.

use std::os::fd::BorrowedFd;

use boundary_sys::error::{Step, StepError};
use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::{fs, thread};
use serde::{Deserialize, Serialize};

use crate::descriptors::Descriptors;

/// The kernel takes the next id, -1, for "unchanged", which would leave the command with ours.
const HIGHEST_ID: u32 = u32::MAX - 1;

/// A user, with its primary group and its supplementary groups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Identity {
    pub(super) fn kernel_uid(&self) -> Uid {
        Uid::from_raw(self.uid.min(HIGHEST_ID))
    }
}

/// An [`Identity`] in the kernel's types. It is made before `vfork`, because that allocates.
pub(super) struct UserChange {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl UserChange {
    pub(super) fn new(identity: &Identity) -> Self {
        let to_gid = |gid: u32| Gid::from_raw(gid.min(HIGHEST_ID));
        Self {
            uid: identity.kernel_uid(),
            gid: to_gid(identity.gid),
            groups: identity.groups.iter().copied().map(to_gid).collect(),
        }
    }

    /// Makes the user the owner of an open file, if we may.
    pub(super) fn give(&self, fd: BorrowedFd<'_>) {
        let _ = fs::fchown(fd, Some(self.uid), None);
    }

    /// Becomes the user. This allocates nothing.
    pub(super) fn apply(&self, descriptors: &Descriptors) -> Result<(), StepError> {
        let Self { uid, gid, .. } = *self;
        // An ordinary user may name itself, but may not set its groups.
        if uid == geteuid() && gid == getegid() && !uid.is_root() {
            return Ok(());
        }
        // `/dev/stdout` and `/dev/fd/N` open a pipe afresh, which only its owner may do. A wider
        // mode also serves a user at the other end, and lets in nobody else: the only path to the
        // pipe is through a process that holds it. Without CAP_FOWNER, a change of owner may work.
        for (_, fd) in descriptors.iter() {
            if is_unnamed_pipe(fd) && fs::fchmod(fd, fs::Mode::from_raw_mode(0o666)).is_err() {
                self.give(fd);
            }
        }
        thread::set_thread_groups(&self.groups)
            .step("set the groups of --user, which takes root")?;
        thread::set_thread_res_gid(gid, gid, gid).step("change to the group of --user")?;
        thread::set_thread_res_uid(uid, uid, uid).step("change to --user")
    }
}

fn is_unnamed_pipe(fd: BorrowedFd<'_>) -> bool {
    const PIPEFS_MAGIC: fs::FsWord = 0x5049_5045;
    fs::fstatfs(fd).is_ok_and(|file_system| file_system.f_type == PIPEFS_MAGIC)
}
