//! The first steps of the boundary process, which put its containment into effect.

use boundary_sys::error::{Step, StepError};
use boundary_sys::kernel_file;
use rustix::fs::CWD;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{
    Gid, Signal, Uid, getpid, set_child_subreaper, set_parent_process_death_signal, setpgid,
};

use crate::runtime::containment::ContainmentChoice;

/// Completes the containment from inside. The boundary process calls this right after the fork.
pub(super) fn set_up_containment(choice: &ContainmentChoice) -> Result<(), StepError> {
    // A KILL to the caller's whole group must leave a process that can clean up.
    setpgid(None, None).step("leave the caller's process group")?;
    // If we are suspended when the launcher dies, we must resume to see its channel close.
    let _ = set_parent_process_death_signal(Some(Signal::CONT));
    if !choice.has_namespaces() {
        return become_subreaper();
    }
    if let Some((uid, gid)) = choice.unprivileged_ids {
        map_own_ids(uid, gid)?;
    }
    mount_own_proc()
}

/// Makes orphaned descendants the children of this process.
pub(super) fn become_subreaper() -> Result<(), StepError> {
    set_child_subreaper(Some(getpid())).step("become a subreaper")
}

/// Maps our own ids to themselves in the new user namespace, and maps no others.
fn map_own_ids(uid: Uid, gid: Gid) -> Result<(), StepError> {
    // The kernel lets an ordinary user write `gid_map` only once `setgroups` is denied.
    kernel_file::write(CWD, "/proc/self/setgroups", "deny")
        .step("write setgroups in the user namespace")?;
    let uid_map = format!("{0} {0} 1", uid.as_raw());
    kernel_file::write(CWD, "/proc/self/uid_map", &uid_map)
        .step("write uid_map in the user namespace")?;
    let gid_map = format!("{0} {0} 1", gid.as_raw());
    kernel_file::write(CWD, "/proc/self/gid_map", &gid_map)
        .step("write gid_map in the user namespace")
}

/// Mounts a `/proc` that shows the new PID namespace.
fn mount_own_proc() -> Result<(), StepError> {
    // This comes first, or else the new `/proc` would cover the host's too.
    let from_host_only = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount_change(c"/", from_host_only).step("keep new mounts from reaching the host")?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount(c"proc", c"/proc", c"proc", flags, None).step("mount /proc")
}
