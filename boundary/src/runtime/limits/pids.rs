//! Enforces `--pids` where no cgroup counts processes.
//!
//! The first choice is the `pid_max` of our own PID namespace. The second is `RLIMIT_NPROC`, which
//! counts all the threads of one user and does not bind a privileged one.

use boundary_report::Enforcement;
use boundary_sandbox::Namespaces;
use boundary_supervisor::tree::proc;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::error::{Step, StepError};
use boundary_sys::namespace::OwnNamespace;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::pid_max::{self, Unusable, is_at_least_linux};
use super::rlimit_probe;

/// The boundary process and the supervisor count against their user's `RLIMIT_NPROC`.
const OWN_PROCESSES: u64 = 2;

pub(super) struct PidsFallback {
    /// This is the value of `--pids`.
    limit: u64,
    /// Starting a command takes this many PIDs besides those of the command's own processes.
    overhead_pids: u64,
    /// The commands run as this user.
    uid: u32,
    /// This is true if that is our own user.
    is_own_user: bool,
    /// That user had this many threads before the boundary started.
    existing_threads: u64,
    /// Each command sets `RLIMIT_NPROC` to this, if that is the chosen mechanism.
    rlimit: Option<u64>,
}

impl PidsFallback {
    /// The launcher calls this, because a new PID namespace would hide the user's other processes.
    pub(super) fn new(limit: u64, workload: &Workload) -> Self {
        let uid = match &workload.user {
            Some(user) => user.uid,
            None => geteuid().as_raw(),
        };
        // The supervisor takes one PID. If the command does not lead its process group, the group's
        // id takes another.
        let has_separate_group_id = !workload.argv.is_empty() && workload.group == Group::Member;
        Self {
            limit,
            overhead_pids: if has_separate_group_id { 2 } else { 1 },
            uid,
            is_own_user: workload.user.is_none(),
            existing_threads: if uid == 0 { 0 } else { count_threads_of(uid) },
            rlimit: None,
        }
    }

    /// Chooses and prepares the mechanism. The boundary process calls this.
    pub(super) fn set_up(
        &mut self,
        namespaces: &Namespaces,
        is_sandboxed: bool,
    ) -> Result<Enforcement, StepError> {
        let mut unusable = Unusable::Missing;
        if !matches!(namespaces, Namespaces::Unavailable(_))
            && let Some(namespace) = OwnNamespace::claim()
        {
            match pid_max::lower(namespace, self.limit + self.overhead_pids) {
                Ok(()) => return Ok(Enforcement::PidMax),
                Err(reason) => unusable = reason,
            }
        }
        if self.uid == 0 {
            return Err(self.refusal("enforce --pids on root", unusable));
        }
        // In an image, we have another number by now.
        if self.is_own_user {
            self.uid = geteuid().as_raw();
        }
        if !rlimit_probe::binds(self.uid, is_sandboxed)? {
            let step = "enforce --pids on a user who is the machine's root or has CAP_SYS_ADMIN or \
                        CAP_SYS_RESOURCE";
            return Err(self.refusal(step, unusable));
        }

        let mut rlimit = self.limit;
        if self.uid == geteuid().as_raw() {
            rlimit += OWN_PROCESSES;
        }
        // Since Linux 5.14, the count in a user namespace leaves out the user's threads elsewhere.
        let has_own_count =
            matches!(namespaces, Namespaces::Unprivileged) && is_at_least_linux([5, 14]);
        if !has_own_count {
            rlimit += self.existing_threads;
        }
        self.rlimit = Some(rlimit);
        Ok(Enforcement::Rlimit)
    }

    /// Makes the error for a user whom the rlimit does not bind.
    fn refusal(&self, step: &'static str, pid_max: Unusable) -> StepError {
        let cure = match pid_max {
            Unusable::Missing => "a PID namespace on Linux 6.14".to_owned(),
            Unusable::BelowFloor { shortfall } => {
                let limit = match shortfall {
                    Some(shortfall) => format!("at least --pids {}", self.limit + shortfall),
                    None => "a higher --pids".to_owned(),
                };
                format!("{limit} on a machine with this many CPUs")
            }
        };
        let reason = format!("that takes a delegated cgroup, --user, or {cure}");
        StepError::because(step, reason)
    }

    /// Lowers the calling process's `RLIMIT_NPROC`, if that is the chosen mechanism.
    pub(super) fn apply_rlimit(&self) -> Result<(), StepError> {
        let Some(mut limit) = self.rlimit else {
            return Ok(());
        };
        if let Some(inherited) = getrlimit(Resource::Nproc).current {
            limit = limit.min(inherited);
        }
        let rlimit = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        setrlimit(Resource::Nproc, rlimit).step("limit the processes")
    }

    /// Fails if the rlimit was computed for another user than the current one.
    pub(super) fn check_user(&self) -> Result<(), StepError> {
        if self.rlimit.is_some() && geteuid().as_raw() != self.uid {
            // This runs in a `vfork` child, which must not allocate as `StepError::because` does.
            let step = "hold another user to --pids without a cgroup";
            return Err(StepError::new(step, Errno::PERM));
        }
        Ok(())
    }
}

fn count_threads_of(uid: u32) -> u64 {
    let Ok(processes) = procfs::process::all_processes() else {
        return 0;
    };
    let own_pid = proc::own_pid();
    let mut threads = 0;
    for process in processes.flatten() {
        if process.uid().is_ok_and(|owner| owner == uid)
            && let Ok(stat) = process.stat()
        {
            // Our other threads only watch the set-up, and are gone when the command starts.
            let is_ours = Some(stat.pid) == own_pid;
            threads += if is_ours {
                1
            } else {
                stat.num_threads.unsigned_abs()
            };
        }
    }
    threads
}
