//! Gives back to the caller the files that a command in an image has inherited and given away.

use std::os::fd::{AsFd, OwnedFd};

use boundary_supervisor::descriptors::{Descriptors, proc_fd_path};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::process::geteuid;

use crate::runtime::user_namespace::override_own_permissions;

/// Returns whether a descriptor leads to a file that outlasts it.
fn has_name(fd: impl AsFd, stat: &Stat) -> bool {
    const PIPEFS_MAGIC: fs::FsWord = 0x5049_5045;
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile | FileType::CharacterDevice | FileType::BlockDevice => true,
        FileType::Fifo => fs::fstatfs(fd).is_ok_and(|system| system.f_type != PIPEFS_MAGIC),
        _ => false,
    }
}

/// Returns whether a command with these descriptors may reach a regular file of the host through
/// them. A socket can bring one later.
pub(crate) fn can_lead_to_a_file(descriptors: &Descriptors) -> bool {
    descriptors.iter().any(|(_, fd)| {
        let file_type = fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
        !matches!(file_type, Ok(FileType::Fifo | FileType::CharacterDevice))
    })
}

/// The caller's own files among a command's descriptors. Root in an image can give those away too.
#[derive(Default)]
pub(crate) struct InheritedFiles(Vec<(OwnedFd, Stat)>);

impl InheritedFiles {
    pub(crate) fn find(descriptors: &Descriptors) -> Self {
        let mut files = Vec::new();
        for (_, fd) in descriptors.iter() {
            if let Ok(stat) = fs::fstat(fd)
                && stat.st_uid == geteuid().as_raw()
                && has_name(fd, &stat)
                // This kind of descriptor holds no lock, and is nobody's end of the file.
                && let Ok(file) = fs::open(proc_fd_path(fd), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            {
                files.push((file, stat));
            }
        }
        Self(files)
    }

    fn changed(&self) -> impl Iterator<Item = &(OwnedFd, Stat)> {
        let owners = |stat: &Stat| (stat.st_uid, stat.st_gid);
        self.0.iter().filter(move |(file, before)| {
            fs::fstat(file).is_ok_and(|now| owners(&now) != owners(before))
        })
    }

    /// Restores the owners that a command in an image has changed.
    pub(crate) fn reclaim(&self) {
        for (file, before) in self.changed() {
            let _ = override_own_permissions();
            let (uid, gid) = (Uid::from_raw(before.st_uid), Gid::from_raw(before.st_gid));
            let _ = fs::chownat(file, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH);
        }
    }

    /// Gives those files to root inside, who is the caller. No other group of the host's has an id
    /// in there.
    pub(crate) fn reclaim_from_inside(&self) {
        for (file, _) in self.changed() {
            let _ = fs::chownat(
                file,
                "",
                Some(Uid::ROOT),
                Some(Gid::ROOT),
                AtFlags::EMPTY_PATH,
            );
        }
    }
}
