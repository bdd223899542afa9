//! Enforces `--memory`, `--pids`, `--cpus` and `--cpu-time` on a whole tree of processes.
//!
//! A delegated cgroup v2 enforces each limit where there is one. Elsewhere, `watchdog` measures
//! memory and CPU time from `/proc`, `pids` caps the processes by other means, and `--cpus` is
//! refused. The limits apply only to the commands, so our own processes outlive whatever those use.

mod cgroup;
mod cgroup_name;
mod command_limits;
mod enforcer;
mod mechanisms;
mod monitor;
mod own_cgroup;
mod parent_cgroup;
mod pid_max;
mod pids;
mod rlimit_probe;
mod sample_pause;
mod schedule;
mod watchdog;

pub(crate) use self::cgroup::try_cgroup;
pub(super) use self::command_limits::CommandLimits;
pub(super) use self::enforcer::LimitEnforcer;
pub(crate) use self::enforcer::check_memory_limit;
pub(crate) use self::mechanisms::how_to_delegate;
