//! `--pids` where no cgroup counts processes.

use std::os::unix::fs::MetadataExt;

use boundary_supervisor::tree::proc;
use boundary_sys::namespace::OwnNamespace;
use rustix::fs::CWD;

use boundary_sys::kernel_file::write;

/// Once a namespace has passed this PID it never goes back below it.
const RESERVED_PIDS: u64 = 300;

/// Leaves room for that many PIDs in the namespace that the boundary has just made. Returns whether it could.
pub fn narrow_namespace(_: OwnNamespace, pids: u64) -> bool {
    // Before Linux 6.14 there is one `pid_max`, and root would be changing the host's.
    is_at_least_linux([6, 14])
        && write(
            CWD,
            "/proc/sys/kernel/ns_last_pid",
            &RESERVED_PIDS.to_string(),
        )
        .is_ok()
        && write(
            CWD,
            "/proc/sys/kernel/pid_max",
            &(RESERVED_PIDS + pids).to_string(),
        )
        .is_ok()
}

/// Whether `RLIMIT_NPROC` in a user namespace leaves out the user's processes elsewhere.
pub fn user_namespaces_count_apart() -> bool {
    is_at_least_linux([5, 14])
}

fn is_at_least_linux(wanted: [u32; 2]) -> bool {
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    release
        .split(|it: char| !it.is_ascii_digit())
        .take(2)
        .map_while(|part| part.parse::<u32>().ok())
        .ge(wanted)
}

/// The threads that the user has now, all of which count against `RLIMIT_NPROC`.
pub fn threads_of(uid: u32) -> u64 {
    let is_theirs = |process: &proc::Process| {
        std::fs::metadata(format!("/proc/{}", process.pid)).is_ok_and(|it| it.uid() == uid)
    };
    proc::all()
        .filter(is_theirs)
        .map(|process| process.threads.unsigned_abs())
        .sum()
}
