//! Tells a state folder from one that was named by mistake, before anything in it is changed.

use std::os::fd::OwnedFd;

use boundary_supervisor::report_sink::DRAFT_PREFIX;
use rustix::fs::{self, AtFlags, FileType, Mode};

use super::entries::{
    CONTROL, EVENTS, JOBS, LOCK, PREVIOUS_EVENTS, PREVIOUS_REPORT, REPORT, STOP, names_in,
};

/// The names that a holder removes, replaces or writes below.
const OURS: [(&str, FileType); 8] = [
    (LOCK, FileType::RegularFile),
    (CONTROL, FileType::Socket),
    (STOP, FileType::RegularFile),
    (EVENTS, FileType::RegularFile),
    (REPORT, FileType::RegularFile),
    (PREVIOUS_EVENTS, FileType::RegularFile),
    (PREVIOUS_REPORT, FileType::RegularFile),
    (JOBS, FileType::Directory),
];

/// Why this folder is not for a boundary to take, if it is not.
pub fn objection(folder: &OwnedFd, mode: Mode) -> Option<String> {
    if mode.contains(Mode::SVTX) {
        return Some("is a shared folder (it has the sticky bit)".into());
    }
    let entry = |name| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let (has_lock, has_control) = (entry(LOCK).is_some(), entry(CONTROL).is_some());
    for (name, kind) in OURS {
        let Some(stat) = entry(name) else { continue };
        let is_plausible = match name {
            LOCK => stat.st_size == 0,
            STOP => stat.st_size == 0 || has_lock,
            _ => has_lock || has_control,
        };
        if !is_plausible || FileType::from_raw_mode(stat.st_mode) != kind {
            return Some(format!("holds a {name:?} that no boundary made"));
        }
    }
    if !mode.intersects(Mode::RWXG | Mode::RWXO) {
        return None;
    }
    // A crash can leave the draft of a report behind.
    let is_foreign = |name: &String| {
        !name.starts_with(DRAFT_PREFIX) && OURS.iter().all(|(ours, _)| ours != name)
    };
    let foreign = names_in(folder).into_iter().find(is_foreign)?;
    Some(format!(
        "is open to other users and holds other files, such as {foreign:?}"
    ))
}
