//! Gives back to the caller the host's files that the other users of an image have come to own.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use boundary_image::IdRange;
use boundary_sys::error::{Step, StepError};
use boundary_sys::file_clock::Timestamp;
use boundary_sys::path::names_in;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::{self, Errno};
use rustix::process::{getegid, geteuid};

/// This tells a file from every other.
type Identity = (u64, u64);

fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

pub(super) struct Reclaimer {
    range: IdRange,
    /// A file that has not changed since then is none of this run's.
    since: Timestamp,
    skipped: Vec<Identity>,
}

impl Reclaimer {
    pub(super) fn new(range: IdRange, since: Timestamp, skipped: &[PathBuf]) -> Self {
        let skipped = skipped
            .iter()
            .flat_map(fs::stat)
            .map(|stat| identity(&stat));
        Self {
            range,
            since,
            skipped: skipped.collect(),
        }
    }

    /// Goes through a tree of any depth. It follows no link, and keeps only one folder open.
    pub(super) fn reclaim_tree(&self, top: &Path) -> Result<(), StepError> {
        self.walk(top.as_os_str())
            .step_with(|| format!("give you all that the image's users left in {top:?}"))
    }

    fn walk(&self, top: &OsStr) -> io::Result<()> {
        let Some(mut folder) = self.reclaim(CWD, top)? else {
            return Ok(());
        };
        // For each folder on the way down, this has its identity and the names that are left in it.
        let mut open = vec![(identity(&fs::fstat(&folder)?), names_in(&folder)?)];
        while let Some((_, names)) = open.last_mut() {
            if let Some(name) = names.pop() {
                if let Some(inner) = self.reclaim(&folder, &name)? {
                    open.push((identity(&fs::fstat(&inner)?), names_in(&inner)?));
                    folder = inner;
                }
                continue;
            }
            open.pop();
            if let Some((expected, _)) = open.last() {
                folder = open_folder(&folder, OsStr::new(".."))?;
                // The host has moved the folder meanwhile.
                if identity(&fs::fstat(&folder)?) != *expected {
                    return Err(Errno::STALE);
                }
            }
        }
        Ok(())
    }

    /// Returns the entry, opened, if it is a folder that must be searched.
    fn reclaim(&self, folder: impl AsFd, name: &OsStr) -> io::Result<Option<OwnedFd>> {
        // What we cannot reach, no command could.
        let Ok(stat) = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) else {
            return Ok(None);
        };
        if self.skipped.contains(&identity(&stat)) {
            return Ok(None);
        }
        let uid = self.range.has_uid(stat.st_uid).then(geteuid);
        let gid = self.range.has_gid(stat.st_gid).then(getegid);
        if (uid.is_some() || gid.is_some())
            && (stat.st_ctime, stat.st_ctime_nsec as i64) >= self.since
        {
            // Inside, a stranger's file has an id of the range too.
            match fs::chownat(&folder, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(()) | Err(Errno::NOENT | Errno::PERM | Errno::ROFS) => {}
                Err(errno) => return Err(errno),
            }
        }
        if !FileType::from_raw_mode(stat.st_mode).is_dir() {
            return Ok(None);
        }
        let inner = open_folder(&folder, name).ok();
        // We must be able to come back from it.
        Ok(inner.filter(|inner| fs::statat(inner, c".", AtFlags::empty()).is_ok()))
    }
}

fn open_folder(parent: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}
