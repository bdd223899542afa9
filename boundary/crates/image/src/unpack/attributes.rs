//! The owner, mode, time and extended attributes that an entry gives its file.

use std::ffi::OsStr;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Stat, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io;
use rustix::process::{getegid, geteuid};
use tar::Entry;

use crate::error::{Error, Result, refuse};
use crate::ids::IdRange;

const XATTR_PREFIX: &[u8] = b"SCHILY.xattr.";
/// An owner that no range can hold becomes this one, whose usual name is `nobody`.
const NOBODY: u32 = 65_534;

/// Translates an image's owners to the host's.
pub(crate) struct Owners {
    range: Option<IdRange>,
    own_uid: u32,
    own_gid: u32,
    /// This is true once an owner has been met that the range cannot hold.
    pub(crate) has_met_high_id: bool,
}

impl Owners {
    /// Without a range, the caller owns every file.
    pub(crate) fn new(range: Option<IdRange>) -> Self {
        Self {
            range,
            own_uid: geteuid().as_raw(),
            own_gid: getegid().as_raw(),
            has_met_high_id: false,
        }
    }

    fn on_host(&mut self, uid: u64, gid: u64) -> (u32, u32) {
        let Some(range) = self.range else {
            return (self.own_uid, self.own_gid);
        };
        self.has_met_high_id |= uid.max(gid) > IdRange::COUNT.into();
        let translate = |id: u64, own: u32, first: u32| match u32::try_from(id) {
            Ok(0) => own,
            Ok(id) if id <= IdRange::COUNT => first + (id - 1),
            _ => first + (NOBODY - 1),
        };
        (
            translate(uid, self.own_uid, range.first_uid),
            translate(gid, self.own_gid, range.first_gid),
        )
    }
}

pub(super) struct Attributes {
    uid: Uid,
    gid: Gid,
    mode: Mode,
    modified: Timespec,
    extended: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Attributes {
    pub(super) fn of<R: Read>(entry: &mut Entry<R>, owners: &mut Owners) -> Result<Self> {
        // Archivers leave a field empty for zero.
        let header = entry.header();
        let (uid, gid) = owners.on_host(header.uid().unwrap_or(0), header.gid().unwrap_or(0));
        let mut attributes = Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            mode: Mode::from_raw_mode(header.mode().unwrap_or(0) & 0o7777),
            modified: Timespec {
                tv_sec: header.mtime().unwrap_or(0).cast_signed(),
                tv_nsec: 0,
            },
            extended: Vec::new(),
        };
        let extensions = entry.pax_extensions().map_err(Error::damaged)?;
        for extension in extensions.into_iter().flatten().flatten() {
            let key = extension.key_bytes();
            if key.starts_with(b"GNU.sparse.") {
                refuse!(
                    "the archive has a sparse file in the pax format; make it without --sparse"
                );
            }
            // An overlay obeys its own attributes, and the other kinds would grant privileges.
            if let Some(name) = key.strip_prefix(XATTR_PREFIX)
                && name.starts_with(b"user.")
                && !name.starts_with(b"user.overlay.")
            {
                let value = extension.value_bytes();
                attributes.extended.push((name.into(), value.into()));
            }
        }
        Ok(attributes)
    }

    /// Returns the attributes of a file in a lower layer.
    pub(super) fn copied_from(stat: &Stat) -> Self {
        Self {
            uid: Uid::from_raw(stat.st_uid),
            gid: Gid::from_raw(stat.st_gid),
            mode: Mode::from_raw_mode(stat.st_mode),
            modified: modification_time(stat),
            extended: Vec::new(),
        }
    }

    /// Returns the attributes of a folder that has entries in it, but none of its own.
    pub(super) fn of_implied_folder() -> Self {
        Self {
            uid: geteuid(),
            gid: getegid(),
            mode: Mode::from_raw_mode(0o755),
            modified: Timespec::default(),
            extended: Vec::new(),
        }
    }

    pub(super) fn apply_to_open(&self, file: impl AsFd) -> io::Result<()> {
        // A change of owner clears the set-id bits, so it comes before the mode.
        fs::fchown(&file, Some(self.uid), Some(self.gid))?;
        fs::fchmod(&file, self.mode)?;
        for (name, value) in &self.extended {
            // Engines too import an image where the file system has no room for these.
            let _ = fs::fsetxattr(&file, &name[..], value, XattrFlags::empty());
        }
        set_time(&file, self.modified)
    }

    /// This is for a link or a FIFO, which cannot be opened.
    pub(super) fn apply_by_name(&self, folder: BorrowedFd, name: &OsStr) -> io::Result<()> {
        let no_follow = AtFlags::SYMLINK_NOFOLLOW;
        fs::chownat(folder, name, Some(self.uid), Some(self.gid), no_follow)?;
        if !FileType::from_raw_mode(fs::statat(folder, name, no_follow)?.st_mode).is_symlink() {
            fs::chmodat(folder, name, self.mode, AtFlags::empty())?;
        }
        fs::utimensat(folder, name, &both_times(self.modified), no_follow)
    }
}

pub(super) fn modification_time(stat: &Stat) -> Timespec {
    Timespec {
        tv_sec: stat.st_mtime,
        tv_nsec: stat.st_mtime_nsec as _,
    }
}

pub(super) fn set_time(file: impl AsFd, time: Timespec) -> io::Result<()> {
    fs::futimens(file, &both_times(time))
}

fn both_times(time: Timespec) -> Timestamps {
    Timestamps {
        last_access: time,
        last_modification: time,
    }
}
