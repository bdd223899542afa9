//! Gives the test's mount namespace its own files about names, and leaves the rest of `/etc` as it is.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::mount::mount_bind_recursive;

use super::NAME_SERVER;

/// Fills the new folder `copy`, and mounts it on `/etc`.
///
/// Mounting over the two files would not do: they may be missing or be links, and a test must be
/// able to replace them as a network manager does.
pub(super) fn replace(copy: &Path) -> io::Result<()> {
    fs::create_dir(copy)?;
    fs::write(copy.join("hosts"), "127.0.0.1 localhost\n::1 localhost\n")?;
    fs::write(
        copy.join("resolv.conf"),
        format!("nameserver {NAME_SERVER}\n"),
    )?;
    for entry in fs::read_dir("/etc")? {
        let entry = entry?;
        let (original, place) = (entry.path(), copy.join(entry.file_name()));
        if place.exists() {
            continue;
        }
        let kind = entry.file_type()?;
        if kind.is_symlink() {
            symlink(fs::read_link(original)?, place)?;
            continue;
        }
        if kind.is_dir() {
            fs::create_dir(&place)?;
        } else {
            File::create(&place)?;
        }
        mount_bind_recursive(original, place)?;
    }
    Ok(mount_bind_recursive(copy, "/etc")?)
}
