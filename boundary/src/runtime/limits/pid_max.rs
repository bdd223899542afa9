//! Caps the number of PIDs in our own PID namespace.

use std::fs;

use boundary_sys::kernel_file;
use boundary_sys::namespace::OwnNamespace;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

/// Once a namespace has handed out this PID, the kernel never goes back to the lower ones.
const RESERVED_PIDS: u64 = 300;
/// The kernel takes no `pid_max` below this many for each CPU that the machine could have.
const FLOOR_PER_CPU: u64 = 8;
const POSSIBLE_CPUS: &str = "/sys/devices/system/cpu/possible";
const PID_MAX: &str = "/proc/sys/kernel/pid_max";
const LAST_PID: &str = "/proc/sys/kernel/ns_last_pid";

/// Says why `pid_max` cannot serve.
#[derive(Clone, Copy)]
pub(super) enum Unusable {
    Missing,
    /// The count is too small for a machine with so many CPUs.
    BelowFloor {
        /// The count would have to be greater by this much. It is unknown if `/sys` is hidden.
        shortfall: Option<u64>,
    },
}

/// Leaves room for only `count` more PIDs in our own namespace. A failure changes nothing.
pub(super) fn lower(_: OwnNamespace, count: u64) -> Result<(), Unusable> {
    // Before Linux 6.14 there is a single `pid_max`, so root would be changing the host's.
    if !is_at_least_linux([6, 14]) {
        return Err(Unusable::Missing);
    }
    let Ok(original) = fs::read_to_string(PID_MAX) else {
        return Err(Unusable::Missing);
    };
    let pid_max = RESERVED_PIDS + count;
    let cpu_list = fs::read_to_string(POSSIBLE_CPUS).unwrap_or_default();
    let floor = FLOOR_PER_CPU * count_cpus(&cpu_list);
    if pid_max < floor {
        let shortfall = Some(floor - pid_max);
        return Err(Unusable::BelowFloor { shortfall });
    }
    match kernel_file::write(CWD, PID_MAX, &pid_max.to_string()) {
        Ok(()) => {}
        Err(Errno::INVAL) => return Err(Unusable::BelowFloor { shortfall: None }),
        Err(_) => return Err(Unusable::Missing),
    }
    // Skipping the reserved PIDs makes the range the same before and after the PIDs wrap around.
    // The start within it varies, so that runs at the same time seldom get the same PIDs.
    let offset = clock_gettime(ClockId::Monotonic).tv_nsec.unsigned_abs() % count;
    if kernel_file::write(CWD, LAST_PID, &(RESERVED_PIDS + offset).to_string()).is_err() {
        let _ = kernel_file::write(CWD, PID_MAX, &original);
        return Err(Unusable::Missing);
    }
    Ok(())
}

/// Counts the CPUs in a list such as `0-3,8`.
fn count_cpus(list: &str) -> u64 {
    let mut count = 0;
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        if let (Ok(first), Ok(last)) = (first.parse::<u32>(), last.parse::<u32>()) {
            count += u64::from(last.saturating_sub(first)) + 1;
        }
    }
    count
}

/// Compares the kernel's major and minor version. `procfs::KernelVersion` is not used because it
/// rejects a release that has no patch number, such as `6.14-amd64`.
pub(super) fn is_at_least_linux(wanted: [u32; 2]) -> bool {
    let uname = rustix::system::uname();
    let release = uname.release().to_string_lossy();
    let mut numbers = release.split(|character: char| !character.is_ascii_digit());
    let mut version = [0; 2];
    for part in &mut version {
        *part = numbers.next().unwrap_or_default().parse().unwrap_or(0);
    }
    version >= wanted
}
