//! Finds the cgroup v2 that this process is in, and what we may do from there.

use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use procfs::{FromRead, ProcessCGroups};
use rustix::fs::{self, Access, StatFs};
use rustix::io;
use rustix::process::geteuid;

const MOUNT_POINT: &str = "/sys/fs/cgroup";
const CGROUP2_MAGIC: fs::FsWord = 0x6367_7270;
const FIND_STEP: &str = "find a delegated cgroup v2";

pub(super) fn is_cgroup2(file_system: &StatFs) -> bool {
    file_system.f_type == CGROUP2_MAGIC
}

/// Returns the path of our cgroup, unless systemd manages it and has not delegated it.
///
/// An ordinary user can write only to a cgroup that was delegated, which the caller checks. Root
/// can write to any cgroup, so for root we require systemd's mark.
pub(super) fn path_if_delegated() -> Result<PathBuf, StepError> {
    let path = own_path()?;
    if geteuid().is_root()
        && Path::new("/run/systemd/system").exists()
        && !has_delegation_mark(&path)
    {
        let reason = format!("systemd has not delegated {path:?}");
        return Err(StepError::because(FIND_STEP, reason));
    }
    Ok(path)
}

/// Fails if the kernel would refuse to move a process from our cgroup to `destination`.
///
/// A move needs write access to the closest cgroup that contains both ends. Checking that early
/// keeps `hold` from starting a boundary that could run nothing.
pub(super) fn check_may_move_to(destination: &Path) -> io::Result<()> {
    let (Ok(source), Ok(destination)) = (own_path(), destination.canonicalize()) else {
        return Ok(());
    };
    for ancestor in source.ancestors() {
        if ancestor.starts_with(MOUNT_POINT) && destination.starts_with(ancestor) {
            return fs::access(ancestor.join("cgroup.procs"), Access::WRITE_OK);
        }
    }
    Ok(())
}

fn own_path() -> Result<PathBuf, StepError> {
    let memberships = ProcessCGroups::from_file("/proc/self/cgroup")
        .map_err(|error| StepError::because(FIND_STEP, error))?;
    // The v2 hierarchy always has the number 0.
    let Some(membership) = memberships.0.iter().find(|group| group.hierarchy == 0) else {
        return Err(StepError::because(FIND_STEP, "this process is in none"));
    };
    if !is_cgroup2(&fs::statfs(MOUNT_POINT).step(FIND_STEP)?) {
        let reason = format!("{MOUNT_POINT} is not a cgroup v2 file system");
        return Err(StepError::because(FIND_STEP, reason));
    }
    Ok(Path::new(MOUNT_POINT).join(membership.pathname.trim_start_matches('/')))
}

fn has_delegation_mark(cgroup: &Path) -> bool {
    ["trusted.delegate", "user.delegate"]
        .into_iter()
        .any(|attribute| fs::getxattr(cgroup, attribute, &mut [0; 8]).is_ok())
}
