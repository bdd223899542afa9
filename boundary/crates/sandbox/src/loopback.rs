//! Creates the private network, whose loopback must serve local programs as a host's does.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::JoinHandle;

use boundary_sys::error::{Step, StepError};
use boundary_sys::signal::spawn_thread;
use boundary_sys::{kernel_file, sandbox as sys};
use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mount::{OpenTreeFlags, open_tree};
use rustix::process::getegid;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::machine_steps::{BRING_UP_LOOPBACK, CREATE_NETWORK};

/// The host's own name resolves to this address inside.
pub(crate) const HOST_IPV4: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);
/// A link-local address does not make programs expect a route to anywhere.
const HOST_IPV6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);

/// The mounts of any usual layout take fewer descriptors than this.
const RESERVED_DESCRIPTORS: i32 = 256;

/// A private network that has been begun. It is the slowest single step of a sandbox, so a thread
/// creates it while the mounts are made. Either way, `/proc` must be writable at the beginning.
pub(crate) enum PendingNetwork {
    /// The thread returns the new namespace.
    InThread(JoinHandle<Result<OwnedFd, StepError>>),
    Finished(Result<(), StepError>),
}

impl PendingNetwork {
    /// Creates the network in a thread, or at once if no thread can be had.
    pub(crate) fn in_thread() -> Self {
        // A detached copy of `/proc` stays writable, whatever the mounts do to the original.
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let Ok(proc) = open_tree(CWD, c"/proc", flags) else {
            return Self::at_once();
        };
        // The kernel takes milliseconds to enlarge a table of descriptors that two threads share.
        let _ = fcntl_dupfd_cloexec(&proc, RESERVED_DESCRIPTORS);
        let thread = spawn_thread(move || {
            create_private_network(&proc)?;
            let flags = OFlags::RDONLY | OFlags::CLOEXEC;
            fs::openat(&proc, c"thread-self/ns/net", flags, Mode::empty()).step(CREATE_NETWORK)
        });
        match thread {
            Ok(thread) => Self::InThread(thread),
            Err(_) => Self::at_once(),
        }
    }

    pub(crate) fn at_once() -> Self {
        let proc = fs::open(c"/proc", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let proc = proc.step(CREATE_NETWORK);
        Self::Finished(proc.and_then(|proc| create_private_network(&proc)))
    }

    /// Returns once this process is in the new network, and has one thread again.
    pub(crate) fn enter(self) -> Result<(), StepError> {
        let namespace = match self {
            Self::Finished(result) => return result,
            Self::InThread(thread) => match thread.join() {
                Ok(namespace) => namespace?,
                Err(_) => return Err(StepError::because(CREATE_NETWORK, "its thread failed")),
            },
        };
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .step(CREATE_NETWORK)
    }
}

/// Moves the calling thread into a new network namespace. `proc` is a writable `/proc`.
fn create_private_network(proc: &OwnedFd) -> Result<(), StepError> {
    sys::unshare(UnshareFlags::NEWNET).step(CREATE_NETWORK)?;
    sys::bring_up_loopback().step(BRING_UP_LOOPBACK)?;

    // The remaining steps isolate nothing, and a kernel may lack what they need, such as IPv6.
    // With `AI_ADDRCONFIG`, glibc ignores a family whose only address is 127.0.0.1 or ::1.
    let _ = sys::add_loopback_ipv4(HOST_IPV4);
    let _ = sys::add_loopback_ipv6(HOST_IPV6);
    // The command has no capabilities, which low ports and ping would otherwise take.
    let _ = kernel_file::write(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0");
    allow_ping(proc);
    Ok(())
}

fn allow_ping(proc: &OwnedFd) {
    const GROUP_RANGE: &str = "sys/net/ipv4/ping_group_range";
    const ALL_GROUPS: &str = "0 2147483647";
    const GROUPS_OF_IMAGE: &str = "0 65535";
    let own_group = format!("{0} {0}", getegid().as_raw());
    // A user namespace refuses a range whose ends it does not map.
    for range in [ALL_GROUPS, GROUPS_OF_IMAGE, &own_group] {
        if kernel_file::write(proc, GROUP_RANGE, range).is_ok() {
            return;
        }
    }
}
