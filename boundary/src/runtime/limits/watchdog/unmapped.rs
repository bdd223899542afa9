//! Finds the shared memory that a tree can fill without mapping it: memfds and System V segments.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Instant;

use super::member::Member;
use crate::runtime::limits::schedule::{CpuStopwatch, pause_after};

/// A search is made when the machine's shared memory has changed by this fraction of the limit.
const STEPS_PER_LIMIT: u64 = 16;
const BLOCK_BYTES: u64 = 512;

pub(super) struct UnmappedMemory {
    /// The segments of the caller's namespace may be anyone's, so only a sandbox's are counted.
    callers_ipc_namespace: Option<PathBuf>,
    /// The machine had this much shared memory at the last search.
    machine_bytes: u64,
    next_search: Instant,
    bytes: u64,
}

impl UnmappedMemory {
    pub(super) fn new() -> Self {
        Self {
            callers_ipc_namespace: ipc_namespace(),
            machine_bytes: machine_shared_bytes(),
            next_search: Instant::now(),
            bytes: 0,
        }
    }

    /// Returns the size of the tree's memfds and segments, whether they are mapped or not.
    pub(super) fn bytes(&mut self, members: &[Member], limit: u64) -> u64 {
        let machine_bytes = machine_shared_bytes();
        let step = limit / STEPS_PER_LIMIT;
        let is_due = machine_bytes.abs_diff(self.machine_bytes) >= step
            && Instant::now() >= self.next_search;
        // An old figure must not be what puts the tree over its limit.
        let resident: u64 = members.iter().map(|member| member.resident.anonymous).sum();
        let is_decisive =
            self.bytes > 0 && machine_bytes < self.machine_bytes && self.bytes + resident > limit;
        if is_due || is_decisive {
            let stopwatch = CpuStopwatch::start();
            self.bytes = memfd_bytes(members);
            if ipc_namespace() != self.callers_ipc_namespace {
                self.bytes += segment_bytes();
            }
            self.machine_bytes = machine_bytes;
            self.next_search = Instant::now() + pause_after(stopwatch.elapsed());
        }
        self.bytes
    }
}

fn machine_shared_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.sharedram as u64 * u64::from(info.mem_unit)
}

fn ipc_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/ipc").ok()
}

fn memfd_bytes(members: &[Member]) -> u64 {
    let mut bytes_by_inode = BTreeMap::new();
    for member in members.iter().filter(|member| !member.is_ours) {
        let Ok(descriptors) = fs::read_dir(format!("/proc/{}/fd", member.process.pid)) else {
            continue;
        };
        for descriptor in descriptors.flatten() {
            let path = descriptor.path();
            // The name comes first, because asking for the size of a remote file could block.
            if let Ok(target) = fs::read_link(&path)
                && target
                    .as_os_str()
                    .as_encoded_bytes()
                    .starts_with(b"/memfd:")
                && let Ok(metadata) = fs::metadata(&path)
            {
                bytes_by_inode.insert(metadata.ino(), metadata.blocks() * BLOCK_BYTES);
            }
        }
    }
    bytes_by_inode.values().sum()
}

/// Adds up the last two columns of the kernel's table, which are the resident and swapped bytes.
fn segment_bytes() -> u64 {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let mut bytes = 0;
    for row in table.lines().skip(1) {
        for column in row.split_ascii_whitespace().rev().take(2) {
            bytes += column.parse().unwrap_or(0);
        }
    }
    bytes
}
