//! Tells, without ever blocking, whether a path is on a local file system.

use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

/// Returns whether no lookup of this path can wait for a server. It returns false when in doubt,
/// which is always before Linux 5.12.
pub(super) fn is_surely_local(path: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else {
        return false;
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return false;
    };
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(folder) = fs::openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::CACHED) else {
        return false;
    };
    // `statfs` would name the file system, but it asks the server. Disks and tmpfs support the
    // attributes of `chattr`, whereas NFS, SMB, 9p and FUSE do not show them here.
    let cached = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let Ok(stat) = fs::statx(&folder, c"", cached, StatxFlags::empty()) else {
        return false;
    };
    if !stat.stx_attributes_mask.contains(StatxAttributes::NODUMP) {
        return false;
    }
    // A link could lead anywhere.
    matches!(
        fs::readlinkat(&folder, name, Vec::new()),
        Err(Errno::NOENT | Errno::INVAL)
    )
}
