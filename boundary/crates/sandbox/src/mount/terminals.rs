//! Mounts the sandbox's own `devpts`, and places a host's pseudo-terminal in it.
//!
//! No file can be created in a `devpts`. A mount point with the right number therefore comes from
//! opening new terminals until one has that number, and keeping that one open.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io;
use rustix::mount::{self, MountFlags};

use super::calls::exists;
use super::mount_points::{ensure_folder, mount_at};
use super::tmpfs::Tmpfs;

/// Each lower number costs about 50 microseconds to reserve, so this keeps the total under 1 ms.
const MAX_NUMBER: u32 = 15;
/// The `ttyname` of glibc finds a terminal here too, by searching `/dev`.
const FALLBACK_PATH: &str = "/dev/console";

pub(super) fn mount_devpts(tmpfs: &mut Tmpfs, path: &Path) -> io::Result<()> {
    ensure_folder(tmpfs, path)?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    let options = c"newinstance,ptmxmode=0666,mode=0620";
    mount::mount("devpts", path, "devpts", flags, options)
}

/// Returns the number of the pseudo-terminal that has this path.
pub(super) fn number_of(path: &Path) -> Option<u32> {
    path.to_str()?.strip_prefix("/dev/pts/")?.parse().ok()
}

/// Mounts the host's terminal at `path`. The mount lasts while the returned descriptor is open.
pub(super) fn place(
    tmpfs: &mut Tmpfs,
    terminal: &OwnedFd,
    path: &Path,
    number: u32,
) -> io::Result<Option<OwnedFd>> {
    let reservation = reserve(path, number);
    if exists(path) {
        mount_at(tmpfs, terminal, path)?;
    } else {
        mount_at(tmpfs, terminal, Path::new(FALLBACK_PATH))?;
    }
    Ok(reservation)
}

/// Makes `path` appear, and returns the master of the new terminal behind it.
fn reserve(path: &Path, number: u32) -> Option<OwnedFd> {
    if number > MAX_NUMBER || exists(path) {
        return None;
    }
    // The kernel hands out the lowest free number, so the lower ones stay open meanwhile.
    let mut lower = Vec::new();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    for _ in 0..=number {
        let master = fs::open(c"/dev/pts/ptmx", flags, Mode::empty()).ok()?;
        if exists(path) {
            return Some(master);
        }
        lower.push(master);
    }
    None
}
