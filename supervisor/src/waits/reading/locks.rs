//! Finds the file whose lock a process waits for, and the process that holds that lock.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::descriptors::proc_fd_path;
use crate::tree::proc::ProcessHandle;
use crate::waits::snapshot::{Call, HeldLock, Member, SleepLength, Target};
use crate::writer::file_type;

/// Of a process that sleeps, only this many open files are tested for a lock.
const MAX_TESTED_FILES: usize = 16;

pub(super) fn find_awaited(
    handle: &ProcessHandle,
    member: &Member,
    members: &[(ProcessHandle, Member)],
) -> Option<HeldLock> {
    for call in &member.threads {
        if let Call::Lock(Some(number)) = *call
            && let Some(Target::Path(path)) = member.target_of(number)
        {
            let holder = holder_among(members, member.pid, path)
                .or_else(|| holder_elsewhere(handle, number));
            return Some(held_lock(path, holder));
        }
    }
    if member.threads.contains(&Call::Sleep(SleepLength::Brief)) {
        return find_retried(member);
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
fn holder_among(members: &[(ProcessHandle, Member)], waiter: i32, path: &Path) -> Option<i32> {
    for (handle, member) in members.iter().rev() {
        for (number, descriptor) in &member.descriptors {
            if member.pid != waiter
                && matches!(&descriptor.target, Target::Path(open) if open == path)
                && info_field(handle, *number, "lock:").is_some()
            {
                return Some(member.pid);
            }
        }
    }
    None
}

/// Asks `/proc/locks`, which is slow. It lists each holder before those that wait for it.
fn holder_elsewhere(waiter: &ProcessHandle, number: i32) -> Option<i32> {
    let inode: u64 = info_field(waiter, number, "ino:")?.parse().ok()?;
    let locks = procfs::locks().ok()?;
    let first = locks.iter().find(|lock| lock.inode == inode)?;
    first.pid.filter(|&pid| pid != waiter.process.pid)
}

fn info_field(handle: &ProcessHandle, number: i32, key: &str) -> Option<String> {
    let info = handle.read(&format!("fdinfo/{number}"))?;
    let value = info.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim().to_owned())
}

/// Finds a file that the member has open for writing, and that another process has locked.
///
/// SQLite never waits in the kernel. It tries the lock, sleeps briefly, and tries again.
fn find_retried(member: &Member) -> Option<HeldLock> {
    let mut candidates = Vec::new();
    for (&number, descriptor) in &member.descriptors {
        if let Target::Path(path) = &descriptor.target
            && descriptor.is_readable
            && descriptor.is_writable
        {
            candidates.push((number, path));
        }
    }
    for (number, path) in candidates.into_iter().take(MAX_TESTED_FILES) {
        if let Some(file) = open_regular_file(member.pid, number)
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

/// Opening anything but a regular file could change what the process sees of it.
fn open_regular_file(pid: i32, number: i32) -> Option<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let found = fs::open(format!("/proc/{pid}/fd/{number}"), flags, Mode::empty()).ok()?;
    if file_type(&found) != Ok(FileType::RegularFile) {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = fs::open(proc_fd_path(found.as_fd()), flags, Mode::empty());
    opened.ok().map(File::from)
}
