//! The system calls that only the sandbox makes. Neither nix nor rustix wraps the raw ones.

use std::ffi::CStr;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::sched::CloneFlags;
use rustix::io::{self, Errno};
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::UnshareFlags;

use crate::errno::{check, from_nix};

/// Sets flags on the mount whose root this is and, if `recursive`, on every mount below it.
pub fn restrict_mount(root: impl AsFd, flags: MountAttrFlags, recursive: bool) -> io::Result<()> {
    change_mount(root, flags, MountAttrFlags::empty(), recursive)
}

/// Makes the mount whose root this is writable, and leaves the mounts below it as they are.
pub fn make_mount_writable(root: impl AsFd) -> io::Result<()> {
    change_mount(
        root,
        MountAttrFlags::empty(),
        MountAttrFlags::MOUNT_ATTR_RDONLY,
        false,
    )
}

/// Makes a detached mount show each owner as the user namespace maps it.
pub fn map_ids_of_mount(mount: impl AsFd, user_namespace: BorrowedFd<'_>) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_IDMAP,
        attr_clr: 0,
        propagation: 0,
        userns_fd: user_namespace.as_raw_fd() as _,
    };
    set_mount_attributes(mount, attributes, false)
}

fn change_mount(
    root: impl AsFd,
    set: MountAttrFlags,
    clear: MountAttrFlags,
    recursive: bool,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: clear.bits().into(),
        propagation: 0,
        userns_fd: 0,
    };
    set_mount_attributes(root, attributes, recursive)
}

fn set_mount_attributes(
    root: impl AsFd,
    attributes: libc::mount_attr,
    recursive: bool,
) -> io::Result<()> {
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
    let socket = control_socket(AddressFamily::UNIX)?;
    let request = libc::ifreq {
        ifr_name: interface_name(c"lo"),
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _,
        },
    };
    // SAFETY: the pointer is to a live `ifreq`, of which this request uses the name and the flags.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

/// Gives the interface `lo` a second IPv4 address.
pub fn add_loopback_ipv4(address: Ipv4Addr) -> io::Result<()> {
    let socket = control_socket(AddressFamily::INET)?;
    // In a `sockaddr`, the address follows two bytes of port.
    let mut data = [0; 14];
    data[2..6].copy_from_slice(&address.octets().map(|byte| byte as _));
    let request = libc::ifreq {
        // Without a label of its own, the address would replace the first one.
        ifr_name: interface_name(c"lo:host"),
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_addr: libc::sockaddr {
                sa_family: libc::AF_INET as _,
                sa_data: data,
            },
        },
    };
    // SAFETY: the pointer is to a live `ifreq`, of which this request uses the name and address.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request) })?;
    Ok(())
}

/// Gives the interface `lo` a second IPv6 address.
pub fn add_loopback_ipv6(address: Ipv6Addr) -> io::Result<()> {
    /// The loopback has this index in every network namespace.
    const LOOPBACK_INDEX: libc::c_int = 1;
    let socket = control_socket(AddressFamily::INET6)?;
    let request = libc::in6_ifreq {
        ifr6_addr: libc::in6_addr {
            s6_addr: address.octets(),
        },
        ifr6_prefixlen: 128,
        ifr6_ifindex: LOOPBACK_INDEX,
    };
    // SAFETY: the pointer is to a live `in6_ifreq`, which this request takes on an IPv6 socket.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request) })?;
    Ok(())
}

fn control_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

fn interface_name(name: &CStr) -> [libc::c_char; libc::IFNAMSIZ] {
    let mut padded = [0; libc::IFNAMSIZ];
    for (slot, &byte) in padded.iter_mut().zip(name.to_bytes()) {
        *slot = byte as _;
    }
    padded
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
