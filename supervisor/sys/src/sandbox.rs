//! The system calls that only the sandbox makes. Neither nix nor rustix wraps the raw ones.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::sched::CloneFlags;
use rustix::io::{self, Errno};
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::UnshareFlags;

use crate::errno::{check, from_nix};

/// Sets flags on the mount whose root this is and, if `recursive`, on every mount below it.
pub fn restrict_mount(root: impl AsFd, flags: MountAttrFlags, recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: flags.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let mut at_flags = libc::AT_EMPTY_PATH;
    if recursive {
        at_flags |= libc::AT_RECURSIVE;
    }
    // SAFETY: the pointers are to a string and to a live structure of the size given.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            root.as_fd().as_raw_fd(),
            c"".as_ptr(),
            at_flags,
            &attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}

/// Brings up the interface `lo`, which is down in a new network namespace.
pub fn bring_up_loopback() -> io::Result<()> {
    let socket = socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let mut name = [0; libc::IFNAMSIZ];
    name[0] = b'l' as _;
    name[1] = b'o' as _;
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _,
        },
    };
    // SAFETY: the pointer is to a live `ifreq`, of which this request uses the name and the flags.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

/// Returns the version of the kernel's Landlock.
pub fn landlock_abi() -> io::Result<u32> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the pointer must be null, and its size 0.
    let abi = check(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_FOR_VERSION,
        )
    })?;
    Ok(abi as u32)
}

/// Confines this process by a Landlock ruleset.
///
/// Unlike the `landlock` crate's method, this only borrows the ruleset, so a `vfork` child can call
/// it without freeing its parent's memory.
pub fn landlock_restrict_self(ruleset: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: no memory is involved.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
    Ok(())
}

/// Succeeds if the kernel has seccomp filters.
///
/// It offers a null filter. Only a kernel that has filters tries to read it, and fails with EFAULT.
pub fn has_seccomp() -> io::Result<()> {
    // SAFETY: the kernel checks the pointer, and refuses null.
    let offered = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, 0_usize)
    });
    match offered {
        Ok(_) | Err(Errno::FAULT) => Ok(()),
        Err(errno) => Err(errno),
    }
}

/// Moves this process into new namespaces.
pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    let flags = CloneFlags::from_bits_retain(namespaces.bits().cast_signed());
    nix::sched::unshare(flags).map_err(from_nix)
}
