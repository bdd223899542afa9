//! Finds the shared memory that a tree can fill without mapping it: memfds and System V segments.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use boundary_supervisor::descriptors::{Descriptors, proc_fd_path};

use super::member::Member;
use crate::runtime::limits::schedule::{CpuStopwatch, pause_after};

/// A search is made when the machine's shared memory has changed by this fraction of the limit.
const STEPS_PER_LIMIT: u64 = 16;
const BLOCK_BYTES: u64 = 512;

type BytesByInode = BTreeMap<u64, u64>;

pub(super) struct UnmappedMemory {
    /// The segments of the caller's namespace may be anyone's, so only a sandbox's are counted.
    callers_ipc_namespace: Option<PathBuf>,
    /// The caller's memfds had these sizes when we inherited them. Only their growth is the tree's.
    inherited: BytesByInode,
    /// The machine had this much shared memory at the last search.
    machine_bytes: u64,
    next_search: Instant,
    bytes: u64,
}

impl UnmappedMemory {
    pub(super) fn new() -> Self {
        Self {
            callers_ipc_namespace: ipc_namespace(),
            inherited: memfds_of("self"),
            machine_bytes: machine_shared_bytes(),
            next_search: Instant::now(),
            bytes: 0,
        }
    }

    /// Notes the memfds among the descriptors that a client has sent with its command.
    pub(super) fn note_inherited(&mut self, descriptors: &Descriptors) {
        for (_, fd) in descriptors.iter() {
            if let Some((inode, bytes)) = measure_memfd(&proc_fd_path(fd)) {
                self.inherited.entry(inode).or_insert(bytes);
            }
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
            self.bytes = self.memfd_bytes(members);
            if ipc_namespace() != self.callers_ipc_namespace {
                self.bytes += segment_bytes();
            }
            self.machine_bytes = machine_bytes;
            self.next_search = Instant::now() + pause_after(stopwatch.elapsed());
        }
        self.bytes
    }

    fn memfd_bytes(&self, members: &[Member]) -> u64 {
        let mut memfds = BytesByInode::new();
        for member in members.iter().filter(|member| !member.is_ours) {
            memfds.extend(memfds_of(member.process.pid));
        }
        let mut total = 0;
        for (inode, bytes) in memfds {
            total += bytes.saturating_sub(self.inherited.get(&inode).copied().unwrap_or(0));
        }
        total
    }
}

fn machine_shared_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.sharedram as u64 * u64::from(info.mem_unit)
}

fn ipc_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/ipc").ok()
}

/// Lists the memfds that a process has open. `process` is the name of its folder in `/proc`.
fn memfds_of(process: impl Display) -> BytesByInode {
    let mut memfds = BytesByInode::new();
    if let Ok(descriptors) = fs::read_dir(format!("/proc/{process}/fd")) {
        for descriptor in descriptors.flatten() {
            memfds.extend(measure_memfd(&descriptor.path()));
        }
    }
    memfds
}

/// Returns the inode and the size behind a link in `/proc`, if that is a memfd with content.
fn measure_memfd(link: &Path) -> Option<(u64, u64)> {
    // The name comes first, because asking for the size of a remote file could block.
    let target = fs::read_link(link).ok()?;
    if !target.as_os_str().as_bytes().starts_with(b"/memfd:") {
        return None;
    }
    let metadata = fs::metadata(link).ok()?;
    (metadata.blocks() > 0).then(|| (metadata.ino(), metadata.blocks() * BLOCK_BYTES))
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
