//! Chooses the mechanism that enforces each limit, and refuses a limit that needs a missing cgroup.

use boundary_report::{Enforcement, LimitsReport};

use super::cgroup::Cgroup;
use crate::error::{Result, refuse};
use crate::runtime::restrictions::is_in_container;
use crate::spec::Limits;

/// Returns the cure for a cgroup that cannot be made.
pub(crate) fn how_to_delegate() -> &'static str {
    if is_in_container() {
        "limit the whole container instead (--cpus, --memory and --pids-limit of Docker or Podman; \
         resources.limits in Kubernetes), or name a delegated group with --cgroup-parent"
    } else {
        "start it under `systemd-run --user --scope -p Delegate=yes` (as root, without `--user`), \
         or name a delegated group with --cgroup-parent"
    }
}

/// Prepares a cgroup for the limits. Returns `None` if there is none and the fallbacks will do.
pub(super) fn find_cgroup(limits: &Limits) -> Result<Option<Cgroup>> {
    let mut controllers = Vec::new();
    if limits.memory.is_some() {
        controllers.push("memory");
    }
    if limits.pids.is_some() {
        controllers.push("pids");
    }
    if limits.cpus.is_some() {
        controllers.push("cpu");
    }

    let cgroup = match Cgroup::prepare(limits.cgroup_parent.as_deref(), &controllers) {
        Ok(cgroup) => cgroup,
        Err(error) if limits.cgroup_parent.is_some() => refuse!("--cgroup-parent: {error}"),
        Err(error) if limits.cpus.is_some() => {
            refuse!(
                "only a cgroup can enforce --cpus: {error}; {}",
                how_to_delegate()
            )
        }
        Err(_) => return Ok(None),
    };
    if limits.cpus.is_some() && !cgroup.has_controller("cpu") {
        cgroup.remove();
        refuse!(
            "only a cgroup can enforce --cpus, and the cpu controller is not delegated; \
             {}",
            how_to_delegate()
        );
    }
    Ok(Some(cgroup))
}

/// Returns the mechanism for each limit that is set.
///
/// `pids` stays `None` if no cgroup counts processes, because its fallback depends on the
/// namespaces that the boundary process gets later.
pub(super) fn choose(limits: &Limits, cgroup: Option<&Cgroup>) -> LimitsReport {
    let has_controller = |name| cgroup.is_some_and(|cgroup| cgroup.has_controller(name));
    let mut mechanisms = LimitsReport {
        memory: None,
        pids: None,
        cpus: None,
        cpu_time: None,
    };
    if limits.memory.is_some() {
        mechanisms.memory = Some(cgroup_or_watchdog(has_controller("memory")));
    }
    if limits.pids.is_some() && has_controller("pids") {
        mechanisms.pids = Some(Enforcement::Cgroup);
    }
    if limits.cpus.is_some() {
        mechanisms.cpus = Some(Enforcement::Cgroup);
    }
    if limits.cpu_time.is_some() {
        // Every cgroup counts CPU time, even without the cpu controller.
        mechanisms.cpu_time = Some(cgroup_or_watchdog(cgroup.is_some()));
    }
    mechanisms
}

fn cgroup_or_watchdog(is_cgroup_usable: bool) -> Enforcement {
    if is_cgroup_usable {
        Enforcement::Cgroup
    } else {
        Enforcement::Watchdog
    }
}
