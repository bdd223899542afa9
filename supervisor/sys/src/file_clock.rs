//! The clock from which the kernel takes the times of files. It ticks every few milliseconds.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::time::{ClockId, clock_gettime};

/// The seconds and nanoseconds since 1970.
pub type Timestamp = (i64, i64);

/// Returns a time that no later change to a file precedes.
///
/// From Linux 6.13, every earlier change does precede it. Before that, a change within the same
/// tick has the same time.
pub fn now() -> Timestamp {
    advance_within_tick().unwrap_or_else(|_| coarse_now())
}

/// Returns the time of the last tick.
pub fn coarse_now() -> Timestamp {
    let time = clock_gettime(ClockId::RealtimeCoarse);
    (time.tv_sec, time.tv_nsec)
}

/// A change to a file whose time has been read gets the exact time, and the kernel gives no later
/// change, to any file, an earlier one.
fn advance_within_tick() -> io::Result<Timestamp> {
    let file = File::from(memfd_create("clock", MemfdFlags::CLOEXEC)?);
    file.metadata()?;
    file.set_modified(SystemTime::UNIX_EPOCH)?;
    let changed = file.metadata()?;
    Ok((changed.ctime(), changed.ctime_nsec()))
}
