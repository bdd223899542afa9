//! Finds the file whose lock a process waits for, and the process that holds that lock.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::descriptors::proc_fd_path;
use crate::tree::proc::{Process, ProcessHandle};
use crate::waits::snapshot::{Call, HeldLock, Member, SleepLength, Target};
use crate::writer::file_type;

/// Of a process that sleeps, only this many open files are tested for a lock.
const MAX_TESTED_FILES: usize = 16;
/// A file is opened only on these. A server that took the request and never answered would keep
/// the supervisor from exiting.
const LOCAL_FILE_SYSTEMS: [&str; 8] = [
    "bcachefs", "btrfs", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs",
];

pub(super) fn find_awaited(
    process: &Process,
    member: &Member,
    members: &[(Process, Member)],
) -> Option<HeldLock> {
    for call in &member.threads {
        if let Call::Lock(Some(number)) = *call
            && let Some(Target::Path(path)) = member.target_of(number)
        {
            let holder = holder_among(members, member.pid, path)
                .or_else(|| holder_elsewhere(process, number));
            return Some(held_lock(path, holder));
        }
    }
    if member.threads.contains(&Call::Sleep(SleepLength::Brief)) {
        return find_retried(process, member);
    }
    None
}

fn held_lock(path: &Path, holder: Option<i32>) -> HeldLock {
    let holder = holder.and_then(ProcessHandle::open);
    HeldLock {
        path: path.into(),
        holder: holder.map(|holder| (holder.process.name, holder.process.pid)),
    }
}

/// Children share a lock with the parent that took it, so the last of them is named: it is the one
/// that the others wait for.
fn holder_among(members: &[(Process, Member)], waiter: i32, path: &Path) -> Option<i32> {
    for (process, member) in members.iter().rev() {
        for (number, descriptor) in &member.descriptors {
            if member.pid != waiter
                && matches!(&descriptor.target, Target::Path(open) if open == path)
                && info_field(process, *number, "lock:").is_some()
            {
                return Some(member.pid);
            }
        }
    }
    None
}

/// Asks `/proc/locks`, which is slow. It lists each holder before those that wait for it.
fn holder_elsewhere(waiter: &Process, number: i32) -> Option<i32> {
    let inode: u64 = info_field(waiter, number, "ino:")?.parse().ok()?;
    let mut locks = procfs::locks().ok()?;
    locks.retain(|lock| lock.inode == inode);
    // Other file systems have the same inode numbers, and the waiter's own entry names the device.
    let awaited = locks.iter().rfind(|lock| lock.pid == Some(waiter.pid))?;
    let held = locks.iter().find(|lock| {
        (lock.devmaj, lock.devmin) == (awaited.devmaj, awaited.devmin)
            && lock.lock_type == awaited.lock_type
    })?;
    held.pid.filter(|&pid| pid != waiter.pid)
}

fn info_field(process: &Process, number: i32, key: &str) -> Option<String> {
    let info = process.reopen()?.read(&format!("fdinfo/{number}"))?;
    let value = info.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim().to_owned())
}

/// Finds a file that the member has open for writing, and that another process has locked.
///
/// SQLite never waits in the kernel. It tries the lock, sleeps briefly, and tries again.
fn find_retried(process: &Process, member: &Member) -> Option<HeldLock> {
    let mut candidates = Vec::new();
    for (&number, descriptor) in &member.descriptors {
        if let Target::Path(path) = &descriptor.target
            && descriptor.is_readable
            && descriptor.is_writable
        {
            candidates.push((number, path));
        }
    }
    if candidates.is_empty() {
        return None;
    }
    let local_mounts = local_mounts(process)?;
    for (number, path) in candidates.into_iter().take(MAX_TESTED_FILES) {
        if let Some(mount) = info_field(process, number, "mnt_id:")
            && local_mounts.contains(&mount.parse().ok()?)
            && let Some(file) = open_regular_file(process, number)
            && let Ok(Some(lock)) = fcntl_getlk(&file, &Flock::from(FlockType::ReadLock))
        {
            let holder = lock.pid.map(|pid| pid.as_raw_pid());
            if holder != Some(member.pid) {
                return Some(held_lock(path, holder));
            }
        }
    }
    None
}

/// Lists the ids of the mounts of local file systems, as the process sees them.
fn local_mounts(process: &Process) -> Option<Vec<i32>> {
    let mut ids = Vec::new();
    for mount in process.reopen()?.reopen_with_procfs()?.mountinfo().ok()? {
        if LOCAL_FILE_SYSTEMS.contains(&mount.fs_type.as_str()) {
            ids.push(mount.mnt_id);
        }
    }
    Some(ids)
}

/// Opening anything but a regular file could change what the process sees of it. So could opening
/// a file on which it has a lease, because the kernel then sends it a signal.
fn open_regular_file(process: &Process, number: i32) -> Option<File> {
    if info_field(process, number, "lock:").is_some_and(|lock| lock.contains("LEASE")) {
        return None;
    }
    let path = format!("/proc/{}/fd/{number}", process.pid);
    let found = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    if file_type(&found) != Ok(FileType::RegularFile) {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = fs::open(proc_fd_path(found.as_fd()), flags, Mode::empty());
    opened.ok().map(File::from)
}
