//! Tests `boundary run` and `boundary doctor` from the outside. The tests share one binary because
//! linking is slow.
//!
//! Many runs have `--grace 1h`. If such a run ends at all, it did not wait for the grace period,
//! however busy the machine is.

mod containment;
mod damaged_evidence;
mod deadlines;
mod doctor;
mod environment;
mod evasive_processes;
mod events;
mod exhaustion;
mod exit_status;
mod file_permissions;
mod heartbeat;
mod help;
mod layers;
mod leaked_sleep;
mod leftovers;
mod long_command_name;
mod manual_examples;
mod pid_1;
mod real_commands;
mod report;
mod seccomp_fallback;
mod signal_forwarding;
mod single_report;
mod stalled_readers;
mod starting_directory;
mod startup_races;
mod stop_delay;
mod stop_during_set_up;
mod stop_file;
mod stop_with_parent;
mod stopping;
mod transparency;
mod unwatched_deaths;
mod usage;
mod user_namespace;

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use boundary_tests::{Containment, Exited, Outcome, Setting, TestContext, User, one_containment};
use rustix::mount::{MountFlags, mount, mount_bind};

/// Each race is repeated this many times in each containment.
const REPEATS: usize = 500;

/// Returns how many seconds after the end of the grace period KILL may be sent.
fn kill_lateness() -> f64 {
    // An emulated processor is too slow for the usual bound.
    if boundary_tests::is_emulated() {
        10.0
    } else {
        0.5
    }
}

/// Selects the settings in which `boundary` is not PID 1. A container's entrypoint has no caller
/// that it could see, and no choice of containment.
fn has_a_caller(setting: Setting) -> bool {
    setting.containment != Containment::Init
}

/// Checks that a run of `touch ran` failed with 125 before the command began, and that the message
/// contains `expected`.
#[track_caller]
fn assert_refused(ctx: &TestContext, outcome: &Outcome, expected: &str) {
    assert_eq!(outcome.ending, Exited(125));
    assert!(!ctx.exists("ran"), "the command ran");
    assert_eq!(outcome.stdout, "");
    assert!(
        outcome.stderr.contains(expected),
        "the message does not mention {expected:?}"
    );
}

/// Selects the settings in which `boundary` is PID 1, as a container's entrypoint is.
fn as_pid_1(setting: Setting) -> bool {
    !has_a_caller(setting)
}

/// Returns the seconds from the first request to stop until the first event of this kind.
#[track_caller]
fn time_to(ctx: &TestContext, kind: &str) -> f64 {
    ctx.await_event(kind).time - ctx.await_event("stop_requested").time
}

/// Selects the setting in which `boundary` needs a user namespace. Root needs none, and can mount a
/// `/proc` whatever covers the old one.
fn needs_a_user_namespace(setting: Setting) -> bool {
    one_containment(setting) && setting.user == User::Ordinary
}

/// Covers a file in `/proc`, as container runtimes do. Namespaces can then be made, and only
/// mounting a new `/proc` is refused.
fn mask_part_of_proc() {
    mount_bind("/dev/null", "/proc/uptime").unwrap();
}

fn chmod(ctx: &TestContext, name: &str, mode: u32) {
    fs::set_permissions(ctx.path(name), Permissions::from_mode(mode)).unwrap();
}

/// Mounts a file system of this kind on the new folder `disk`.
fn mount_disk(ctx: &TestContext, kind: &str, options: &str) {
    fs::create_dir(ctx.path("disk")).unwrap();
    let options = CString::new(options).unwrap();
    mount(
        "disk",
        ctx.path("disk"),
        kind,
        MountFlags::empty(),
        &*options,
    )
    .unwrap();
}
