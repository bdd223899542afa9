//! Moves aside a file that a command planted, and tells the user.
//!
//! Another sandbox may still be changing the same folders, so nothing here follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use boundary_report::event::LogEvent;
use boundary_supervisor::descriptors::proc_fd_path;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_error;
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

/// One run names this many files, and then only counts them.
const MAX_MESSAGES: usize = 20;

/// The name of a file that has been moved aside starts with this.
pub(super) const PREFIX: &str = "untrusted-";

pub(super) struct Quarantine {
    count: usize,
    /// A detached boundary has no stderr, so each file is named here too.
    event_log: EventLog,
}

impl Quarantine {
    pub(super) fn new(event_log: &EventLog) -> Self {
        Self {
            count: 0,
            event_log: event_log.clone(),
        }
    }

    /// Renames the file so that git ignores it.
    pub(super) fn move_aside(&mut self, path: &Path) {
        self.replace(path, &[]);
    }

    /// Renames the file, and puts `harmless` in its place unless that is empty.
    pub(super) fn replace(&mut self, path: &Path, harmless: &[u8]) {
        let outcome = match replace(path, harmless) {
            Ok(None) => "it has been put back".into(),
            Ok(Some(name)) if harmless.is_empty() => {
                format!("it is now {:?}", path.with_file_name(name))
            }
            Ok(Some(name)) => format!(
                "it is now {:?}, and a harmless version has taken its place",
                path.with_file_name(name)
            ),
            Err(error) => format!("check it before you use git there ({error})"),
        };
        self.count += 1;
        if self.count <= MAX_MESSAGES {
            print_error(format_args!(
                "{path:?} changed, and could mislead git or make it run code; {outcome}"
            ));
        }
        self.event_log.record(LogEvent::Quarantined {
            path: path.to_string_lossy().into(),
            detail: outcome,
        });
    }

    /// Says how many files were not named.
    pub(super) fn finish(self) {
        if self.count > MAX_MESSAGES {
            let more = self.count - MAX_MESSAGES;
            print_error(format_args!(
                "{more} more of git's files changed; look for names that start with {PREFIX:?}"
            ));
        }
    }
}

/// Returns the file's new name, or nothing if there was no file.
fn replace(path: &Path, text: &[u8]) -> io::Result<Option<OsString>> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Errno::INVAL.into());
    };
    let folder = open_folder(parent)?;
    let _access = OwnerAccess::grant(&folder);
    let new_name = match rename_to_free_name(&folder, name) {
        Ok(new_name) => Some(new_name),
        Err(Errno::NOENT) if !text.is_empty() => None,
        Err(errno) => return Err(errno.into()),
    };
    if !text.is_empty() {
        // A configuration can hold a token, so the new file is no more readable than the old one.
        let old = new_name
            .as_ref()
            .map(|old| fs::statat(&folder, old, AtFlags::SYMLINK_NOFOLLOW));
        let mode = match old {
            Some(Ok(stat)) => stat.st_mode & 0o064 | 0o600,
            _ => 0o644,
        };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&folder, name, flags, Mode::from_raw_mode(mode))?;
        // Root cleans up after a command that ran as another user.
        let owner = fs::fstat(&folder)?;
        let (uid, gid) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
        let _ = fs::fchown(&file, Some(uid), Some(gid));
        File::from(file).write_all(text)?;
    }
    Ok(new_name)
}

/// Renames a file without replacing another, which may be the work of an earlier run.
fn rename_to_free_name(folder: &OwnedFd, name: &OsStr) -> Result<OsString, Errno> {
    let mut new_name = OsString::from(PREFIX);
    new_name.push(name);
    for _ in 0..100 {
        if matches!(
            fs::statat(folder, &new_name, AtFlags::SYMLINK_NOFOLLOW),
            Err(Errno::NOENT)
        ) {
            fs::renameat(folder, name, folder, &new_name)?;
            return Ok(new_name);
        }
        // A command can take any name that it can foresee.
        let now = clock_gettime(ClockId::Realtime);
        let start: String = name.to_string_lossy().chars().take(40).collect();
        new_name = format!("{PREFIX}{start}-{}.{}", now.tv_sec, now.tv_nsec).into();
    }
    Err(Errno::EXIST)
}

/// Opens a folder by an absolute path in which there is no link.
pub(super) fn open_folder(path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = fs::openat(CWD, "/", flags, Mode::empty())?;
    for name in path.iter().skip(1) {
        folder = fs::openat(&folder, name, flags, Mode::empty())?;
    }
    Ok(folder)
}

/// Gives a folder's owner full access until it is dropped. A command can take that access away to
/// keep a file from being found or moved.
pub(super) struct OwnerAccess {
    folder: OwnedFd,
    mode: Mode,
}

impl OwnerAccess {
    /// Returns nothing if the owner has full access already, or if the folder is another user's.
    pub(super) fn grant(folder: &OwnedFd) -> Option<Self> {
        let mode = Mode::from_raw_mode(fs::fstat(folder).ok()?.st_mode);
        if mode.contains(Mode::RWXU) {
            return None;
        }
        let folder = folder.try_clone().ok()?;
        fs::chmod(proc_fd_path(&folder), mode | Mode::RWXU).ok()?;
        Some(Self { folder, mode })
    }
}

impl Drop for OwnerAccess {
    fn drop(&mut self) {
        let _ = fs::chmod(proc_fd_path(&self.folder), self.mode);
    }
}
