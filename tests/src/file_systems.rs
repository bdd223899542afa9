//! Tells which of the machine's file systems a test can use.

use std::path::Path;

use rustix::fs::{XattrFlags, setxattr, statfs};

const OVERLAYFS_MAGIC: i64 = 0x794c_7630;

/// Returns whether a workspace or an image can be stored here. A tmpfs will do since Linux 6.6.
pub fn can_hold_layers(folder: &Path) -> bool {
    statfs(folder).unwrap().f_type != OVERLAYFS_MAGIC
        && setxattr(folder, "user.test", b"", XattrFlags::empty()).is_ok()
}
