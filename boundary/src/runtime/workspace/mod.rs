//! Ties a workspace to a boundary, and gives `boundary workspace` the rights that it needs.

mod pause;
mod rename_helper;
mod session;

use boundary_sys::sandbox::unshare;
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

pub(crate) use self::pause::Pause;
pub(super) use self::rename_helper::start_rename_helper;
pub(super) use self::session::{end_session, plan_sandbox};
use super::boundary_setup::map_own_ids;

/// Lets this process read and change all that its user owns, whatever modes a command has left.
/// It does so by entering a user namespace. Where that is refused, such a file causes an error.
pub(crate) fn override_own_permissions() {
    let (uid, gid) = (geteuid(), getegid());
    if !uid.is_root() && unshare(UnshareFlags::NEWUSER).is_ok() {
        let _ = map_own_ids(uid, gid, None);
    }
}
