//! Tells a state folder from one that was named by mistake, before anything in it is changed.

use std::os::fd::OwnedFd;

use boundary_supervisor::report_sink::DRAFT_PREFIX;
use rustix::fs::{self, AtFlags, FileType, Mode};

use super::entries::{
    CONTROL, EVENTS, JOBS, LOCK, NETWORK, PREVIOUS_EVENTS, PREVIOUS_REPORT, REPORT, STOP,
    WORKSPACE, names_in,
};

/// A boundary removes, replaces or writes into these entries.
const MANAGED_ENTRIES: [(&str, FileType); 10] = [
    (LOCK, FileType::RegularFile),
    (CONTROL, FileType::Socket),
    (NETWORK, FileType::Socket),
    (STOP, FileType::RegularFile),
    (EVENTS, FileType::RegularFile),
    (REPORT, FileType::RegularFile),
    (PREVIOUS_EVENTS, FileType::RegularFile),
    (PREVIOUS_REPORT, FileType::RegularFile),
    (JOBS, FileType::Directory),
    (WORKSPACE, FileType::Symlink),
];

/// Returns why a boundary must not take this folder, in words that follow the folder's path.
pub(super) fn reason_to_refuse(folder: &OwnedFd, mode: Mode) -> Option<String> {
    if mode.contains(Mode::SVTX) {
        return Some("is a shared folder (it has the sticky bit)".into());
    }
    if let Some(name) = find_clashing_entry(folder) {
        return Some(format!("holds a {name:?} that no boundary made"));
    }
    // Taking the folder makes it private, which would lock other users out of unrelated files.
    if is_open_to_others(mode)
        && let Some(name) = find_unrelated_entry(folder)
    {
        return Some(format!(
            "is open to other users and holds other files, such as {name:?}"
        ));
    }
    None
}

pub(super) fn is_open_to_others(mode: Mode) -> bool {
    mode.intersects(Mode::RWXG | Mode::RWXO)
}

/// Finds an entry that has one of our names but that no boundary can have left behind.
fn find_clashing_entry(folder: &OwnedFd) -> Option<&'static str> {
    let stat_of = |name| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let has_lock = stat_of(LOCK).is_some();
    let has_control = stat_of(CONTROL).is_some();
    for (name, file_type) in MANAGED_ENTRIES {
        let Some(stat) = stat_of(name) else { continue };
        let is_plausible = match name {
            LOCK => stat.st_size == 0,
            STOP => stat.st_size == 0 || has_lock,
            _ => has_lock || has_control,
        };
        if !is_plausible || FileType::from_raw_mode(stat.st_mode) != file_type {
            return Some(name);
        }
    }
    None
}

fn find_unrelated_entry(folder: &OwnedFd) -> Option<String> {
    for name in names_in(folder) {
        let is_managed = MANAGED_ENTRIES.iter().any(|(managed, _)| *managed == name);
        // A crash can leave the draft of a report behind.
        if !is_managed && !name.starts_with(DRAFT_PREFIX) {
            return Some(name);
        }
    }
    None
}
