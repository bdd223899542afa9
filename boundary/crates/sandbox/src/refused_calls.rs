//! Lists the system calls that the filter refuses, with their names.

/// These are refused whatever their arguments.
///
/// Calls that need a capability are not listed: the command has none that matters here, and it
/// cannot create a user namespace to get any.
pub(crate) const ALWAYS: &[(libc::c_long, &str)] = &[
    // The keyrings are shared with the caller.
    (libc::SYS_add_key, "add_key"),
    (libc::SYS_keyctl, "keyctl"),
    (libc::SYS_request_key, "request_key"),
    // These large parts of the kernel need no privilege, and have a history of vulnerabilities.
    (libc::SYS_bpf, "bpf"),
    (libc::SYS_perf_event_open, "perf_event_open"),
    (libc::SYS_userfaultfd, "userfaultfd"),
    // An io_uring performs operations that no filter sees.
    (libc::SYS_io_uring_setup, "io_uring_setup"),
    // These reach other namespaces and the kernel's log.
    (libc::SYS_setns, "setns"),
    (libc::SYS_syslog, "syslog"),
];

/// The filter has rules for the arguments with which it refuses these.
const SOMETIMES: &[(libc::c_long, &str)] = &[
    (libc::SYS_clone, "clone"),
    (libc::SYS_unshare, "unshare"),
    (libc::SYS_ioctl, "ioctl"),
    (libc::SYS_socket, "socket"),
    (libc::SYS_prlimit64, "prlimit64"),
];

pub(crate) fn name_of(number: libc::c_long) -> Option<&'static str> {
    let (_, name) = ALWAYS
        .iter()
        .chain(SOMETIMES)
        .find(|(call, _)| *call == number)?;
    Some(name)
}
