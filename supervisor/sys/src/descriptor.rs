//! Operations on descriptors that the standard library and rustix do not offer.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::termios::tcgetsid;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io;
use rustix::process::Pid;

use crate::errno::{check, from_nix};
use crate::process;
use crate::signal::Signal;

/// Takes ownership of a descriptor that was inherited through `exec`, and marks it close-on-exec.
///
/// Returns `None` if it is closed or already close-on-exec. Everything that this program opens is
/// close-on-exec from the start, so a descriptor without that flag has no other owner.
pub fn claim_inherited(number: RawFd) -> Option<OwnedFd> {
    // The wrappers of `fcntl` need a descriptor that is known to be open.
    // SAFETY: the two commands take no pointer, and fail harmlessly on a closed descriptor. If they
    // succeed, it is open, and the new flag keeps it from being claimed a second time.
    unsafe {
        if libc::fcntl(number, libc::F_GETFD) != 0 {
            return None;
        }
        check(libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC)).ok()?;
        Some(OwnedFd::from_raw_fd(number))
    }
}

/// Returns whether a descriptor of this number is open.
pub fn is_open(number: RawFd) -> bool {
    // SAFETY: the command takes no pointer, and fails harmlessly on a closed descriptor.
    unsafe { libc::fcntl(number, libc::F_GETFD) >= 0 }
}

/// Makes `source` the descriptor `number` of the program that is about to be executed.
///
/// Call this only in a new child that will do nothing else but `exec` or exit. It replaces whatever
/// had that number, so the old owner would read, write or close the wrong file if it ran again.
pub fn install_for_exec(source: BorrowedFd<'_>, number: RawFd) -> io::Result<()> {
    if source.as_raw_fd() == number {
        return io::fcntl_setfd(source, io::FdFlags::empty());
    }
    // nix's `dup2_raw` is unsafe too, and does not report a failure.
    // SAFETY: no pointer is involved, and no owner of `number` runs again in this process.
    check(unsafe { libc::dup2(source.as_raw_fd(), number) })?;
    Ok(())
}

/// Closes the descriptors from `first` to `last`, if the kernel is Linux 5.9 or later.
///
/// As with [`install_for_exec`], call this only in a child that will do nothing but `exec` or exit.
pub fn close_range_for_exec(first: RawFd, last: RawFd) {
    // SAFETY: no pointer is involved, and no owner of these numbers runs again in this process.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
}

/// Closes these descriptors whoever owns them, does `work`, and exits with status 0.
///
/// This is for a forked helper. It never returns, so the owners that the callers hold are neither
/// used nor dropped again. `work` must not use or capture any of them.
pub fn close_and_exit_after(numbers: impl IntoIterator<Item = RawFd>, work: impl FnOnce()) -> ! {
    for number in numbers {
        let _ = nix::unistd::close(number);
    }
    work();
    process::exit(0)
}

/// Returns whether this process holds an `fcntl` lock on the file.
///
/// It does if its caller took the lock and then called `exec`.
pub fn has_own_record_lock(fd: impl AsFd) -> bool {
    // A length of 0 means the whole file.
    let mut lock = record_lock(libc::F_WRLCK, 0, 0);
    // Unlike `F_GETLK`, this command counts our own locks as conflicts.
    if fcntl(fd, FcntlArg::F_OFD_GETLK(&mut lock)).is_err() {
        return false;
    }
    i32::from(lock.l_type) != libc::F_UNLCK && lock.l_pid == std::process::id() as i32
}

/// Takes a shared lock on one byte of a file or a folder. It lasts until every copy of the
/// descriptor is closed, in this process and in those that it forks.
pub fn lock_byte(fd: impl AsFd, offset: i64) -> io::Result<()> {
    let lock = record_lock(libc::F_RDLCK, offset, 1);
    fcntl(fd, FcntlArg::F_OFD_SETLK(&lock)).map_err(from_nix)?;
    Ok(())
}

/// Returns whether that byte is locked through another opening of the file.
pub fn is_byte_locked(fd: impl AsFd, offset: i64) -> io::Result<bool> {
    let mut lock = record_lock(libc::F_WRLCK, offset, 1);
    fcntl(fd, FcntlArg::F_OFD_GETLK(&mut lock)).map_err(from_nix)?;
    Ok(i32::from(lock.l_type) != libc::F_UNLCK)
}

fn record_lock(kind: libc::c_int, start: i64, length: i64) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}

/// Returns whether this is a terminal that we can already read and write, through this descriptor
/// or through `/dev/tty`. Opening such a terminal by its name allows nothing more.
pub fn is_two_way_terminal(fd: BorrowedFd<'_>) -> bool {
    if !rustix::termios::isatty(fd) {
        return false;
    }
    let is_open_both_ways =
        fcntl_getfl(fd).is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::RDWR);
    // A session from outside our PID namespace is 0, which rustix's `Pid` cannot hold.
    is_open_both_ways || tcgetsid(fd).is_ok()
}

/// Returns the uid and PID of the process that connected a Unix socket, or made it listen.
///
/// A process outside our PID namespace has no PID here.
pub fn peer_of(socket: impl AsFd) -> io::Result<(u32, Option<Pid>)> {
    let peer = getsockopt(&socket, sockopt::PeerCredentials).map_err(from_nix)?;
    Ok((peer.uid(), Pid::from_raw(peer.pid())))
}

/// Asks for `signal` whenever a name appears in the folder or leaves it, while `folder` is open.
///
/// This is dnotify. Unlike inotify it has no quota, and closing it does not wait for the kernel's
/// readers.
pub fn signal_on_name_changes(folder: impl AsFd, signal: Signal) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    const DN_CREATE: libc::c_ulong = 0x4;
    const DN_DELETE: libc::c_ulong = 0x8;
    const DN_MULTISHOT: libc::c_ulong = 0x8000_0000;

    let folder = folder.as_fd().as_raw_fd();
    let events = DN_CREATE | DN_DELETE | DN_MULTISHOT;
    // SAFETY: both commands take an integer. Neither nix nor rustix wraps them.
    unsafe {
        check(libc::fcntl(folder, F_SETSIG, signal.number()))?;
        check(libc::fcntl(folder, libc::F_NOTIFY, events))?;
    }
    Ok(())
}
