//! Notes whether a command in an image has used any id but the caller's own.
//!
//! Only such a command can leave a file of another owner in a folder of the host. After any other,
//! nobody needs to search those folders.

use std::sync::atomic::{AtomicU8, Ordering};

use boundary_sys::error::StepError;
use boundary_sys::shared_byte;

/// The calls that change a file's owner or a process's user, with the positions of their ids.
pub(crate) const ID_CALLS: &[(libc::c_long, &[u32])] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, &[1, 2]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, &[1, 2]),
    (libc::SYS_fchown, &[1, 2]),
    (libc::SYS_fchownat, &[2, 3]),
    (libc::SYS_setuid, &[0]),
    (libc::SYS_setgid, &[0]),
    (libc::SYS_setreuid, &[0, 1]),
    (libc::SYS_setregid, &[0, 1]),
    (libc::SYS_setresuid, &[0, 1, 2]),
    (libc::SYS_setresgid, &[0, 1, 2]),
    (libc::SYS_setfsuid, &[0]),
    (libc::SYS_setfsgid, &[0]),
];

/// A flag that all the layers and the helper share.
#[derive(Clone, Copy)]
pub(crate) struct OtherIdsFlag(&'static AtomicU8);

impl OtherIdsFlag {
    pub(crate) fn new() -> Result<Self, StepError> {
        shared_byte::map().map(Self)
    }

    pub(crate) fn set(self) {
        self.0.store(1, Ordering::SeqCst);
    }

    pub(crate) fn is_set(self) -> bool {
        self.0.load(Ordering::SeqCst) != 0
    }
}
