//! Creates, replaces and reaps processes.
//!
//! The caller must have a single thread. That is what makes it sound to fork, and to read and
//! replace `environ`.

mod end;
mod exec;
mod reap;
mod spawn;

use rustix::process::Pid;

pub use self::end::{exit, exit_like};
pub use self::exec::{ExecArgs, environment};
pub use self::reap::{ChildEvent, has_ended, has_ended_child, reap_children, usage_of_children};
pub use self::spawn::{Forked, PlaceholderLeader, fork, fork_into, vfork};

/// Moves a layer to the root, so that it does not keep the caller's file system from unmounting.
pub fn leave_working_directory() {
    let _ = rustix::process::chdir(c"/");
}

/// Returns the process group of `pid`, or our own.
///
/// A group from outside our PID namespace reads as 0, and is returned as `None`. rustix's `getpgid`
/// cannot represent that.
pub fn group_of(pid: Option<Pid>) -> Option<Pid> {
    let pid = nix::unistd::Pid::from_raw(Pid::as_raw(pid));
    let group = nix::unistd::getpgid(Some(pid)).ok()?;
    Pid::from_raw(group.as_raw())
}
