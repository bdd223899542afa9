//! Reads the arguments that a waiting system call keeps in memory or in the kernel.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::tree::proc::ProcessHandle;
use crate::waits::snapshot::Direction;

/// A call that watches more descriptors than this is not understood.
const MAX_WATCHED: u64 = 1024;
/// A line of an epoll's `fdinfo` is shorter than this.
const EPOLL_LINE_BYTES: u64 = 128;

pub(super) struct Memory<'a>(&'a ProcessHandle);

impl<'a> Memory<'a> {
    pub(super) fn of(handle: &'a ProcessHandle) -> Self {
        Self(handle)
    }

    fn open(&self) -> Option<File> {
        self.0.open_file("mem")
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.open()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    pub(super) fn path(&self, address: u64) -> Option<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        // The read ends early where the process's memory does.
        self.open()?.read_at(&mut bytes, address).ok()?;
        let text = CStr::from_bytes_until_nul(&bytes).ok()?;
        Some(OsStr::from_bytes(text.to_bytes()).into())
    }

    /// Reads a `struct timespec`.
    pub(super) fn duration(&self, address: u64) -> Option<Duration> {
        let bytes = self.bytes(address, 16)?;
        let (&[seconds, nanos], _) = bytes.as_chunks() else {
            return None;
        };
        Duration::from_secs(u64::from_ne_bytes(seconds))
            .checked_add(Duration::from_nanos(u64::from_ne_bytes(nanos)))
    }

    /// Reads an array of `struct pollfd`.
    pub(super) fn polled(&self, address: u64, count: u64) -> Option<Vec<(i32, Direction)>> {
        if count > MAX_WATCHED {
            return None;
        }
        let mut watched = Vec::new();
        for &[a, b, c, d, low, high, _, _] in self.bytes(address, 8 * count)?.as_chunks().0 {
            let number = i32::from_ne_bytes([a, b, c, d]);
            let events = u16::from_ne_bytes([low, high]);
            // `poll` skips a negative descriptor.
            if number >= 0 {
                watched.extend(watch(number, events.into()));
            }
        }
        Some(watched)
    }

    /// Reads the first `count` bits of the two sets of `select`.
    pub(super) fn selected(
        &self,
        count: u64,
        readers: u64,
        writers: u64,
    ) -> Option<Vec<(i32, Direction)>> {
        if count > MAX_WATCHED {
            return None;
        }
        let mut watched = Vec::new();
        for (address, direction) in [(readers, Direction::Read), (writers, Direction::Write)] {
            if address == 0 {
                continue;
            }
            let bits = self.bytes(address, count.div_ceil(8))?;
            for number in 0..count as usize {
                if bits[number / 8] & (1 << (number % 8)) != 0 {
                    watched.push((number as i32, direction));
                }
            }
        }
        Some(watched)
    }

    /// Reads what an epoll watches. `procfs` has no parser for `fdinfo`.
    pub(super) fn registered(&self, epoll: i32) -> Option<Vec<(i32, Direction)>> {
        let limit = MAX_WATCHED * EPOLL_LINE_BYTES;
        let info = read_start(self.0, &format!("fdinfo/{epoll}"), limit);
        if info.is_empty() || info.len() as u64 == limit {
            return None;
        }
        let mut watched = Vec::new();
        for line in String::from_utf8_lossy(&info).lines() {
            let words = Vec::from_iter(line.split_whitespace());
            if let ["tfd:", number, "events:", events, ..] = words[..] {
                let events = u32::from_str_radix(events, 16).ok()?;
                watched.extend(watch(number.parse().ok()?, events));
            }
        }
        Some(watched)
    }
}

/// Many event loops ask for both directions all the time, and then wait only to read.
fn watch(number: i32, events: u32) -> Option<(i32, Direction)> {
    if events & (libc::POLLIN | libc::POLLRDNORM) as u32 != 0 {
        Some((number, Direction::Read))
    } else if events & (libc::POLLOUT | libc::POLLWRNORM) as u32 != 0 {
        Some((number, Direction::Write))
    } else {
        None
    }
}

/// Reads the start of a file in a process's folder. The result is empty if that fails.
pub(super) fn read_start(handle: &ProcessHandle, name: &str, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    if let Some(file) = handle.open_file(name) {
        let _ = file.take(limit).read_to_end(&mut bytes);
    }
    bytes
}
