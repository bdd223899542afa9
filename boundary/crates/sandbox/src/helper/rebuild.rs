//! Replaces a folder of an overlay by one with the same entries that only the upper layer has.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Stat, Timespec,
    Timestamps, Uid, XattrFlags,
};
use rustix::io::{self, Errno};
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};

use crate::mount::mount_of;

/// Each level takes two descriptors, so a deeper folder cannot be renamed.
const MAX_DEPTH: usize = 2_000;
/// Linux allows this many bytes in an extended attribute, and in a list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;

/// `is_wanted` is asked during the slow part, which changes nothing that a command can see.
pub(super) fn in_upper_layer(
    parent: &OwnedFd,
    name: &OsStr,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<()> {
    let name = CString::new(name.as_bytes()).map_err(|_| Errno::INVAL)?;
    copy_up(parent, &name, 0, is_wanted)?;
    replace(parent, &name, 0)
}

/// Copies every file to the upper layer, and fails on anything that could not be moved.
fn copy_up(
    parent: &OwnedFd,
    name: &CStr,
    depth: usize,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<()> {
    let folder = OpenFolder::open(parent, name, depth)?;
    let mount = mount_of(&folder.fd, "")?;
    for name in folder.names()? {
        if !is_wanted() || mount_of(&folder.fd, &name)? != mount {
            return Err(Errno::BUSY);
        }
        let stat = fs::statat(&folder.fd, &name, AtFlags::SYMLINK_NOFOLLOW)?;
        if FileType::from_raw_mode(stat.st_mode).is_dir() {
            copy_up(&folder.fd, &name, depth + 1, is_wanted)?;
        } else if stat.st_mode & (libc::S_ISUID | libc::S_ISGID) != 0 {
            // Any change of owner would clear these bits.
            fs::utimensat(
                &folder.fd,
                &name,
                &times_of(&stat),
                AtFlags::SYMLINK_NOFOLLOW,
            )?;
        } else {
            // A change of owner that changes nothing needs no right, and still copies the file.
            fs::chownat(&folder.fd, &name, None, None, AtFlags::SYMLINK_NOFOLLOW)?;
        }
    }
    Ok(())
}

/// Moves the entries to a new folder beside the old one, and renames that over the old one.
fn replace(parent: &OwnedFd, name: &CStr, depth: usize) -> io::Result<()> {
    let old = OpenFolder::open(parent, name, depth)?;
    let draft = CString::new(format!(".boundary-rename-{}", old.stat.st_ino)).unwrap_or_default();
    fs::mkdirat(parent, &draft, Mode::RWXU)?;
    let mut new = OpenFolder::open(parent, &draft, depth)?;
    let moved = move_entries(&old, &new, depth).and_then(|()| {
        new.take_attributes_of(&old)?;
        fs::renameat(parent, &draft, parent, name)
    });
    if moved.is_err() {
        let _ = move_entries(&new, &old, depth);
        let _ = fs::unlinkat(parent, &draft, AtFlags::REMOVEDIR);
    }
    moved
}

fn move_entries(from: &OpenFolder, to: &OpenFolder, depth: usize) -> io::Result<()> {
    for name in from.names()? {
        let rename = || {
            // Moving a folder to another parent takes the right to write to it.
            let _writable = OpenFolder::open(&from.fd, &name, depth + 1);
            fs::renameat_with(&from.fd, &name, &to.fd, &name, RenameFlags::NOREPLACE)
        };
        match rename() {
            Err(Errno::XDEV) => replace(&from.fd, &name, depth + 1).and_then(|()| rename())?,
            result => result?,
        }
    }
    Ok(())
}

fn times_of(stat: &Stat) -> Timestamps {
    let time = Timespec {
        tv_sec: stat.st_mtime,
        tv_nsec: stat.st_mtime_nsec as _,
    };
    Timestamps {
        last_access: time,
        last_modification: time,
    }
}

/// A folder of ours, to which we have full access until this is dropped.
struct OpenFolder {
    fd: OwnedFd,
    /// The folder gets this mode back.
    stat: Stat,
}

impl OpenFolder {
    fn open(parent: &OwnedFd, name: &CStr, depth: usize) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let path = fs::openat2(parent, name, flags | OFlags::PATH, Mode::empty(), resolve)?;
        let stat = fs::fstat(&path)?;
        // Only root in an image can give the new folder to another owner.
        let may_copy = stat.st_uid == geteuid().as_raw()
            || capabilities(None)?.effective.contains(CapabilitySet::CHOWN);
        if !may_copy || depth > MAX_DEPTH {
            return Err(Errno::XDEV);
        }
        let mode = Mode::from_raw_mode(stat.st_mode);
        if !mode.contains(Mode::RWXU) {
            fs::chmod(proc_fd_path(&path), mode | Mode::RWXU)?;
        }
        let fd = fs::openat(&path, ".", flags, Mode::empty())?;
        Ok(Self { fd, stat })
    }

    fn names(&self) -> io::Result<Vec<CString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.fd)? {
            let name = entry?.file_name().to_owned();
            if name != c"." && name != c".." {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn take_attributes_of(&mut self, old: &Self) -> io::Result<()> {
        let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
        let length = fs::flistxattr(&old.fd, &mut names).unwrap_or(0);
        for name in names[..length]
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
        {
            let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
            if let Ok(length) = fs::fgetxattr(&old.fd, name, &mut value) {
                let _ = fs::fsetxattr(&self.fd, name, &value[..length], XattrFlags::empty());
            }
        }
        let (uid, gid) = (
            Uid::from_raw(old.stat.st_uid),
            Gid::from_raw(old.stat.st_gid),
        );
        let _ = fs::fchown(&self.fd, Some(uid), Some(gid));
        fs::fchmod(&self.fd, Mode::from_raw_mode(old.stat.st_mode) | Mode::RWXU)?;
        self.stat.st_mode = old.stat.st_mode;
        fs::futimens(&self.fd, &times_of(&old.stat))
    }
}

impl Drop for OpenFolder {
    fn drop(&mut self) {
        let mode = Mode::from_raw_mode(self.stat.st_mode);
        if !mode.contains(Mode::RWXU) {
            let _ = fs::fchmod(&self.fd, mode);
        }
    }
}
