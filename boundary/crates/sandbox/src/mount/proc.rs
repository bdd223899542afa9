//! Makes the processes' own folders in `/proc` writable, so that a program can name its threads.
//!
//! Those folders come and go, so the mount as a whole must be writable. Each other entry through
//! which a command could change the host is first mounted on itself, and that mount stays
//! read-only. No guard here depends on Landlock.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use boundary_sys::sandbox::make_mount_writable;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::mount::mount_bind_recursive;
use rustix::process::{chdir, fchdir};

/// Opens up the read-only `/proc`, and returns false if it has to stay as it is instead.
pub(crate) fn open_process_folders(has_private_network: bool) -> io::Result<bool> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let proc = fs::open(c"/proc", flags, Mode::empty())?;
    // Every process's folder has the network's files, so no mount can cover them all.
    if !has_private_network && may_own(&proc, c"self/net/unix") {
        return Ok(false);
    }
    // An owner needs no capability to change a file's mode, and that mode is the host's too.
    let owns_kernel_files = may_own(&proc, c"version");

    fchdir(&proc)?;
    for entry in Dir::read_from(&proc)? {
        let entry = entry?;
        let name = entry.file_name();
        let needs_guard = match entry.file_type() {
            // The links lead into a process's folder.
            FileType::Symlink => false,
            // The only process so far is the boundary, whose folder gets a guard too.
            FileType::Directory => name != c"." && name != c"..",
            _ => owns_kernel_files || may_others_write(&proc, name),
        };
        if needs_guard {
            mount_bind_recursive(name, name)?;
        }
    }
    chdir(c"/")?;
    make_mount_writable(&proc)?;
    Ok(true)
}

/// Returns false only if this process is certainly not the file's owner.
///
/// The kernel allows `O_NOATIME` to the owner alone. Comparing ids would mislead in a user
/// namespace, where every unmapped owner appears as `nobody`.
fn may_own(proc: &OwnedFd, name: &CStr) -> bool {
    let flags = OFlags::RDONLY | OFlags::NOATIME | OFlags::CLOEXEC;
    let opened = fs::openat(proc, name, flags, Mode::empty());
    !matches!(opened, Err(Errno::PERM))
}

fn may_others_write(proc: &OwnedFd, name: &CStr) -> bool {
    match fs::statat(proc, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Mode::from_raw_mode(stat.st_mode).intersects(Mode::WGRP | Mode::WOTH),
        Err(_) => true,
    }
}
