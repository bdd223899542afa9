//! The sandbox's system calls that have no safe wrapper.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use crate::check;
use rustix::io::{self, Errno};
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

/// Sets flags on the mount whose root this is and, if `recursive`, on all below it.
pub fn restrict_mount(root: impl AsFd, flags: MountAttrFlags, recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: flags.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (root, reach) = (
        root.as_fd().as_raw_fd(),
        libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 },
    );
    // SAFETY: the pointers are to a string and to a live structure of the size given.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            root,
            c"".as_ptr(),
            reach,
            &attributes,
            size_of_val(&attributes),
        )
    })
    .map(drop)
}

pub fn bring_up_loopback() -> io::Result<()> {
    let socket = socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: the pointer is to the live structure that this request reads.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// The version of the kernel's Landlock.
pub fn landlock_abi() -> io::Result<u32> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the pointer must be null.
    check(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_FOR_VERSION,
        )
    })
    .map(|abi| abi as u32)
}

/// Unlike the `landlock` crate's own, this needs no ownership and so can run in a child that borrows our memory.
pub fn landlock_restrict_self(ruleset: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: no memory is involved.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}

/// Whether the kernel has seccomp filters, which it shows by looking for the one that we do not give it.
pub fn has_seccomp() -> io::Result<()> {
    // SAFETY: the kernel checks the pointer, and refuses null.
    match check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, 0_usize)
    }) {
        Err(Errno::FAULT) => Ok(()),
        other => other.map(drop),
    }
}

/// Moves this process into new namespaces.
pub fn unshare(namespaces: rustix::thread::UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing the descriptor table from other threads, and there are none.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }
}
