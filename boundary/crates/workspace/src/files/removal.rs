//! Removes a tree of any depth and with any modes.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_sys::kernel_file::proc_fd_path;
use boundary_sys::path::names_of_kinds;
use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};

use super::tree::Tree;
use crate::error::Result;
use crate::progress::Progress;

/// Each level takes a descriptor, so a folder that lies deeper is moved to the top instead.
const MAX_DEPTH: usize = 64;

/// Removes the entry `name` of `parent`, if there is one. It enters no link and no other mount.
pub(crate) fn remove_all(
    parent: &Tree,
    name: impl AsRef<OsStr>,
    progress: &Progress,
) -> Result<()> {
    let name = name.as_ref();
    let remove = || {
        let Some(top) = unlink_or_open(parent.as_fd(), name)? else {
            return Ok(());
        };
        while !empty_folder(&top, &top, 0, progress)? {}
        fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
    };
    Ok(remove().map_err(|errno| parent.error("remove", name.as_ref(), errno))?)
}

/// Returns false if it has moved something to `top`, which must then be emptied again.
fn empty_folder(
    folder: &OwnedFd,
    top: &OwnedFd,
    depth: usize,
    progress: &Progress,
) -> io::Result<bool> {
    let mut is_finished = true;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let listing = fs::Dir::new(fs::openat(folder, ".", flags, Mode::empty())?)?;
    for name in names_of_kinds(listing, |_| true)? {
        progress.advance("removing").map_err(|_| Errno::CANCELED)?;
        let Some(child) = unlink_or_open(folder.as_fd(), &name)? else {
            continue;
        };
        if depth < MAX_DEPTH {
            is_finished &= empty_folder(&child, top, depth + 1, progress)?;
            fs::unlinkat(folder, &name, AtFlags::REMOVEDIR)?;
        } else {
            let mut unused_name = format!("deep-{}", fs::fstat(&child)?.st_ino);
            while fs::statat(top, &unused_name, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
                unused_name.push('+');
            }
            fs::renameat(folder, &name, top, unused_name)?;
            is_finished = false;
        }
    }
    Ok(is_finished)
}

/// Removes anything but a folder. A folder is returned, and its owner has full access to it.
fn unlink_or_open(parent: BorrowedFd, name: &OsStr) -> io::Result<Option<OwnedFd>> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(None),
        Err(Errno::ISDIR) => {}
        Err(errno) => return Err(errno),
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    let folder = fs::openat2(parent, name, flags, Mode::empty(), resolve)?;
    if !Mode::from_raw_mode(fs::fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        fs::chmod(proc_fd_path(&folder), Mode::RWXU)?;
    }
    Ok(Some(folder))
}
