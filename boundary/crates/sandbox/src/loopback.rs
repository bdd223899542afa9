//! Creates the private network, whose loopback must serve local programs as a host's does.

use std::net::{Ipv4Addr, Ipv6Addr};

use boundary_sys::error::{Step, StepError};
use boundary_sys::{kernel_file, sandbox as sys};
use rustix::fs::CWD;
use rustix::process::getegid;
use rustix::thread::UnshareFlags;

/// The host's own name resolves to this address inside.
pub(crate) const HOST_IPV4: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);
/// A link-local address does not make programs expect a route to anywhere.
const HOST_IPV6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);

/// Moves this process into a new network namespace. `/proc/sys` must still be writable.
pub(crate) fn create_private_network() -> Result<(), StepError> {
    sys::unshare(UnshareFlags::NEWNET).step("create a network namespace")?;
    sys::bring_up_loopback().step("bring up the loopback")?;

    // The remaining steps isolate nothing, and a kernel may lack what they need, such as IPv6.
    // With `AI_ADDRCONFIG`, glibc ignores a family whose only address is 127.0.0.1 or ::1.
    let _ = sys::add_loopback_ipv4(HOST_IPV4);
    let _ = sys::add_loopback_ipv6(HOST_IPV6);
    // The command has no capabilities, which low ports and ping would otherwise take.
    let _ = kernel_file::write(CWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    allow_ping();
    Ok(())
}

fn allow_ping() {
    const GROUP_RANGE: &str = "/proc/sys/net/ipv4/ping_group_range";
    // A user namespace refuses a range whose ends it does not map.
    if kernel_file::write(CWD, GROUP_RANGE, "0 2147483647").is_err() {
        let own_group = format!("{0} {0}", getegid().as_raw());
        let _ = kernel_file::write(CWD, GROUP_RANGE, &own_group);
    }
}
