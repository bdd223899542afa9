//! Names a run's cgroups so that a later run can tell whether they are still in use.
//!
//! An empty cgroup may belong to an idle `hold`, and a PID says nothing across namespaces. So each
//! run locks one byte of the parent cgroup's folder, and its name says which byte. The lock is
//! taken before the cgroup exists, and the kernel releases it with the last of the run's layers.

use std::os::fd::OwnedFd;

use boundary_sys::descriptor::{is_byte_locked, lock_byte};
use rustix::time::{ClockId, clock_gettime};

/// This ends the name of the cgroup to which our own processes move.
pub(super) const LAYERS_SUFFIX: &str = ".layers";

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// Returns a new name, which is in use for as long as any copy of `parent` is open. It includes the
/// time because processes in different namespaces can have the same PID.
pub(super) fn reserve(parent: &OwnedFd) -> String {
    let now = clock_gettime(ClockId::Monotonic);
    let pid = std::process::id();
    match lock_byte(parent, now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec) {
        Ok(()) => format!("boundary-{pid}-{}-{:09}", now.tv_sec, now.tv_nsec),
        // The first release takes no lock either. Names in its form are never taken as abandoned.
        Err(_) => format!("boundary-{pid}-{}{:09}", now.tv_sec, now.tv_nsec),
    }
}

/// Returns whether a run has reserved this name, and none of its layers is left.
pub(super) fn is_abandoned(parent: &OwnedFd, name: &str) -> bool {
    match locked_byte_of(name) {
        Some(offset) => is_byte_locked(parent, offset) == Ok(false),
        None => false,
    }
}

fn locked_byte_of(name: &str) -> Option<i64> {
    let name = name.strip_suffix(LAYERS_SUFFIX).unwrap_or(name);
    let parts: Vec<_> = name.split('-').collect();
    let ["boundary", pid, seconds, nanoseconds] = parts[..] else {
        return None;
    };
    if pid.parse::<u32>().is_err() || nanoseconds.len() != 9 {
        return None;
    }
    format!("{seconds}{nanoseconds}").parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_name_is_abandoned_only_if_it_was_reserved_and_its_lock_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let open = || OwnedFd::from(File::open(folder.path()).unwrap());
        let (owner, observer) = (open(), open());
        let name = reserve(&owner);
        assert!(!is_abandoned(&observer, &name));
        assert!(!is_abandoned(&observer, &format!("{name}.layers")));

        for name in ["boundary-1-0-000000007", "boundary-1-0-000000007.layers"] {
            assert!(is_abandoned(&observer, name), "{name}");
        }
        for name in ["boundary-1-5000000007", "boundary-2026-01-01", "other"] {
            assert!(!is_abandoned(&observer, name), "{name}");
        }
    }
}
