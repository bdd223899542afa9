//! Asks the kernel what it supports, without going through `boundary`.
//!
//! Tests take their expectations from these probes. If they asked `doctor` or read the report
//! instead, a product that had lost a layer would excuse itself.

use std::io;

use boundary_tests::{Exited, User};

use crate::fake_host::FakeHost;

/// The first Landlock ABI that can refuse a connection to a Unix socket by its path.
const UNIX_SOCKET_ABI: libc::c_long = 9;

/// Returns whether Landlock can block every Unix socket of the host.
pub(crate) fn can_block_unix_sockets() -> bool {
    landlock_abi() >= UNIX_SOCKET_ABI
}

/// Returns the kernel's Landlock ABI version. The whole suite needs Landlock, so its absence fails
/// the test.
#[allow(unsafe_code)]
fn landlock_abi() -> libc::c_long {
    const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;
    // SAFETY: With this flag the call takes a null pointer and a size of 0, and touches no memory.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    };
    assert!(abi > 0, "no Landlock: {}", io::Error::last_os_error());
    abi
}

/// Returns whether the test's user can mount an overlay whose upper layer is on a tmpfs, and then
/// change and remove a file of the lower layer.
pub(crate) fn can_mount_overlay(host: &FakeHost) -> bool {
    overlay_allows(host, "true")
}

/// Returns whether a folder of the lower layer can be replaced too. For an ordinary user that takes
/// user xattrs, which an older kernel's tmpfs lacks.
pub(crate) fn can_replace_folder_in_overlay(host: &FakeHost) -> bool {
    overlay_allows(host, "rmdir merged/folder && mkdir merged/folder")
}

fn overlay_allows(host: &FakeHost, change: &str) -> bool {
    // An ordinary user can mount only in a user namespace, where `trusted.*` xattrs are off limits.
    let (unshare, xattr_option) = match host.ctx.setting.user {
        User::Root => ("unshare -m", ""),
        User::Ordinary => ("unshare -r -m", ",userxattr"),
    };
    let script = format!(
        "mount -t tmpfs probe @/account
         cd @/account
         mkdir lower lower/folder upper work merged
         touch lower/changed lower/removed
         layers=lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work
         if mount -t overlay -o $layers{xattr_option} probe merged; then
             echo more >>merged/changed
             rm merged/removed
             if {change}; then echo supported; fi
         fi"
    );
    let outcome = host
        .command(unshare)
        .args(["sh", "-ec", &host.expand(&script)])
        .finish();
    // Only a refused overlay is an answer. Any other failure means that the probe is broken.
    assert_eq!(outcome.ending, Exited(0), "{}", outcome.stderr);
    outcome.stdout == "supported\n"
}
