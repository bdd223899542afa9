//! Descriptors that are known only by their number.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;

use rustix::io;
use rustix::process::Pid;

use super::check;
use crate::signal::Signal;

/// Takes ownership of a descriptor that was inherited through `exec`, and marks it close-on-exec.
///
/// Everything that this program opens is close-on-exec from the start, so one that is not has no other owner.
pub fn claim_inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: these two commands take no pointer, and fail harmlessly on a closed descriptor.
    let unclaimed = unsafe {
        libc::fcntl(number, libc::F_GETFD) == 0
            && libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) == 0
    };
    // SAFETY: it is open, and the flag that was just set keeps it from being claimed twice.
    unclaimed.then(|| unsafe { OwnedFd::from_raw_fd(number) })
}

/// The size of the kernel's table of descriptors, until a process opens more.
pub const SMALL_TABLE: RawFd = 64;

/// Whether no descriptor can have a number of [`SMALL_TABLE`] or more.
///
/// Linux's `select` does not look beyond the end of the table, and so leaves the bit there as it was. Within the table
/// it would clear the bit, count it as ready, or fail.
pub fn is_table_small() -> bool {
    let mut no_wait = libc::timeval {
        tv_sec: 0,
        tv_usec: 0,
    };
    // SAFETY: all zeroes is an empty set, the number is within it, and the pointers are null or to live structures.
    unsafe {
        let mut set: libc::fd_set = std::mem::zeroed();
        libc::FD_SET(SMALL_TABLE, &mut set);
        libc::select(
            SMALL_TABLE + 1,
            &mut set,
            null_mut(),
            null_mut(),
            &mut no_wait,
        ) == 0
            && libc::FD_ISSET(SMALL_TABLE, &set)
    }
}

/// Makes `source` the descriptor `number` of the program that is about to be executed.
///
/// Whatever had that number is closed behind its owner's back, so only `exec` or exit may follow.
pub fn install_for_exec(source: BorrowedFd<'_>, number: RawFd) -> io::Result<()> {
    if source.as_raw_fd() == number {
        return io::fcntl_setfd(source, io::FdFlags::empty());
    }
    // SAFETY: no pointer is involved, and no owner of `number` runs again in this process.
    check(unsafe { libc::dup2(source.as_raw_fd(), number) }).map(drop)
}

/// Closes a descriptor behind its owner's back, so only code that uses none of the old owners may follow.
pub fn abandon(number: RawFd) {
    // SAFETY: no pointer is involved, and the owner of `number` never runs again in this process.
    unsafe { libc::close(number) };
}

/// Whether this process holds an `fcntl` lock on the file, as it does if its caller took one and then called `exec`.
pub fn has_own_record_lock(fd: impl AsFd) -> bool {
    // SAFETY: all zeroes is a valid `flock`, and means the whole file.
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        ..unsafe { std::mem::zeroed() }
    };
    // SAFETY: the pointer is to a live structure. Unlike `F_GETLK`, this command counts our own locks as conflicts.
    let asked = unsafe { libc::fcntl(fd.as_fd().as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) };
    asked == 0 && i32::from(lock.l_type) != libc::F_UNLCK && lock.l_pid == std::process::id() as i32
}

/// Whether this is our controlling terminal, in a session that PID 1 leads.
pub fn is_terminal_of_init(fd: impl AsFd) -> bool {
    // SAFETY: no memory is involved.
    unsafe { libc::tcgetsid(fd.as_fd().as_raw_fd()) == 1 }
}

/// The process that connected a Unix socket, or made it listen: its uid, and its PID if it has one in our namespace.
pub fn peer_of(socket: impl AsFd) -> io::Result<(u32, Option<Pid>)> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: u32::MAX,
    };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let socket = socket.as_fd().as_raw_fd();
    // SAFETY: the pointers are to a live structure and its size.
    check(unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    })?;
    Ok((peer.uid, Pid::from_raw(peer.pid)))
}

/// Asks for `signal` whenever a name comes or goes in the folder, for as long as the descriptor is open.
///
/// This is dnotify. Unlike inotify it has no quota, and closing it does not wait for the kernel's readers.
pub fn signal_on_name_changes(folder: impl AsFd, signal: Signal) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    const DN_CREATE: libc::c_ulong = 0x4;
    const DN_DELETE: libc::c_ulong = 0x8;
    const DN_MULTISHOT: libc::c_ulong = 0x8000_0000;
    let folder = folder.as_fd().as_raw_fd();
    // SAFETY: both commands take an integer.
    unsafe {
        check(libc::fcntl(folder, F_SETSIG, signal.number()))?;
        check(libc::fcntl(
            folder,
            libc::F_NOTIFY,
            DN_CREATE | DN_DELETE | DN_MULTISHOT,
        ))
        .map(drop)
    }
}
