//! The first steps of the boundary process, which put its containment into effect.

use std::hash::{BuildHasher, RandomState};

use boundary_sys::error::{Step, StepError};
use boundary_sys::kernel_file;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{
    Pid, Signal, geteuid, getpid, set_child_subreaper, set_parent_process_death_signal, setpgid,
};

use crate::runtime::containment::ContainmentChoice;
use crate::runtime::ssh_config::SshConfigCopies;
use crate::runtime::user_namespace::{IdMaps, MapPrograms, PendingMaps};

/// These are the highest `pid_max` that the kernel allows, and the lowest that it has by default.
const USUAL_PID_MAXIMA: [u64; 2] = [4_194_304, 32_768];

/// `doctor` recognises this step, and explains why a container refuses it.
pub(crate) const MOUNT_PROC_STEP: &str = "mount /proc";

/// What a user namespace needs from outside. It is empty for any other containment.
#[derive(Default)]
pub(super) struct UserNamespacePlan {
    maps: Option<PendingMaps>,
    ssh_config: SshConfigCopies,
}

impl UserNamespacePlan {
    /// The launcher calls this right before the fork.
    pub(super) fn new(choice: &ContainmentChoice) -> Result<Self, StepError> {
        let mut plan = Self::default();
        if !choice.has_user_namespace() {
            return Ok(plan);
        }
        let maps = match &choice.image_ids {
            Some(maps) => maps.clone(),
            None if geteuid().is_root() => IdMaps::own(),
            None => {
                plan.ssh_config = SshConfigCopies::read();
                IdMaps::own_with_groups()
            }
        };
        plan.maps = Some(PendingMaps::new(maps)?);
        Ok(plan)
    }

    /// Starts the part that must be done from outside. The launcher calls this right after the fork.
    pub(super) fn start_mapping(self, boundary: Pid) -> Option<MapPrograms> {
        Some(self.maps?.start_from_outside(boundary))
    }
}

/// Completes the containment from inside. The boundary process calls this right after the fork.
pub(super) fn set_up_containment(
    choice: &ContainmentChoice,
    plan: UserNamespacePlan,
) -> Result<(), StepError> {
    // A KILL to the caller's whole group must leave a process that can clean up.
    setpgid(None, None).step("leave the caller's process group")?;
    // If we are suspended when the launcher dies, we must resume to see its channel close.
    let _ = set_parent_process_death_signal(Some(Signal::CONT));
    if !choice.has_namespaces() {
        return become_subreaper();
    }
    if let Some(maps) = plan.maps {
        maps.finish_from_inside()?;
        let _ = plan.ssh_config.mount();
    }
    mount_own_proc()?;
    start_pids_at_random();
    Ok(())
}

/// Makes orphaned descendants the children of this process.
pub(super) fn become_subreaper() -> Result<(), StepError> {
    set_child_subreaper(Some(getpid())).step("become a subreaper")
}

/// Mounts a `/proc` that shows the new PID namespace.
fn mount_own_proc() -> Result<(), StepError> {
    // This comes first, or else the new `/proc` would cover the host's too.
    let from_host_only = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount_change(c"/", from_host_only).step("keep new mounts from reaching the host")?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount(c"proc", c"/proc", c"proc", flags, None).step(MOUNT_PROC_STEP)
}

/// Makes the new namespace count its PIDs from a random one, so that runs at the same time seldom
/// give the same name to a file such as `/tmp/job.$$`. Where that is refused, they start at 2.
fn start_pids_at_random() {
    // The standard library seeds each process's hashers from the kernel, even early in a boot.
    let random = RandomState::new().hash_one(());
    // A refused guess at `pid_max` costs no more than reading it would.
    for pid_max in USUAL_PID_MAXIMA {
        // A start in the lower half keeps the first wrap-around far off.
        let last_pid = 1 + random % (pid_max / 2);
        let path = "/proc/sys/kernel/ns_last_pid";
        if kernel_file::write(CWD, path, &last_pid.to_string()) != Err(Errno::INVAL) {
            return;
        }
    }
}
