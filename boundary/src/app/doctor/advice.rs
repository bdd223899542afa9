//! Chooses the cure for namespaces or mounts that were refused.

use boundary_sys::error::{StepError, describe};
use rustix::io::Errno;

use crate::runtime::boundary_setup::MOUNT_PROC_STEP;
use crate::runtime::restrictions::{HOW_TO_SATISFY_APPARMOR, Restrictions};

/// Something that a container engine does, and the option of each engine that turns it off.
struct Obstacle {
    what: &'static str,
    docker: &'static str,
    podman: &'static str,
    kubernetes: &'static str,
}

const FILTER: Obstacle = Obstacle {
    what: "filters system calls",
    docker: "--security-opt seccomp=unconfined",
    podman: "--security-opt seccomp=unconfined",
    kubernetes: "seccompProfile: {type: Unconfined}",
};

const COVERED_PROC: Obstacle = Obstacle {
    what: "covers parts of /proc",
    docker: "--security-opt systempaths=unconfined",
    podman: "--security-opt unmask=ALL",
    kubernetes: "procMount: Unmasked (with hostUsers: false in the Pod)",
};

const APPARMOR: Obstacle = Obstacle {
    what: "forbids mounts through AppArmor",
    docker: "--security-opt apparmor=unconfined",
    podman: "--security-opt apparmor=unconfined",
    kubernetes: "appArmorProfile: {type: Unconfined}",
};

const SELINUX: Obstacle = Obstacle {
    what: "forbids mounts through SELinux",
    docker: "--security-opt label=disable",
    podman: "--security-opt label=disable",
    kubernetes: "seLinuxOptions: {type: spc_t}",
};

const NO_SETFCAP: Obstacle = Obstacle {
    what: "drops the CAP_SETFCAP that root needs for a user namespace",
    docker: "--cap-add SETFCAP",
    podman: "--cap-add SETFCAP",
    kubernetes: "capabilities: {add: [SETFCAP]}",
};

const NO_NET_ADMIN: Obstacle = Obstacle {
    what: "grants CAP_SYS_ADMIN without CAP_NET_ADMIN",
    docker: "--cap-add NET_ADMIN",
    podman: "--cap-add NET_ADMIN",
    kubernetes: "capabilities: {add: [SYS_ADMIN, NET_ADMIN]}",
};

/// Returns what to do about a step of the namespaces' set-up that was refused.
pub(super) fn for_refusal(refusal: &StepError, restrictions: &Restrictions) -> String {
    if refusal.is(Errno::NOSPC) {
        return "raise the host's sysctls user.max_user_namespaces, user.max_pid_namespaces and \
                user.max_mnt_namespaces"
            .into();
    }
    if restrictions.are_user_namespaces_off && restrictions.needs_user_namespace {
        return "set the host's sysctl kernel.unprivileged_userns_clone=1".into();
    }
    if restrictions.is_due_to_apparmor(refusal) {
        return HOW_TO_SATISFY_APPARMOR.into();
    }
    let is_due_to_covers = refusal.step == MOUNT_PROC_STEP && restrictions.is_proc_covered;
    let obstacles = find_obstacles(restrictions, is_due_to_covers);
    if restrictions.is_in_container && !obstacles.is_empty() {
        return for_container(&obstacles);
    }
    let advice = if is_due_to_covers {
        "other mounts cover parts of /proc; in a systemd unit, turn off ProtectKernelTunables=, \
         ProtectKernelLogs= and ProtectHostname="
    } else if restrictions.has_seccomp_filter {
        "a system-call filter is in force; start boundary outside any other sandbox, or in a \
         systemd unit turn off RestrictNamespaces= and SystemCallFilter="
    } else {
        "it takes user namespaces or CAP_SYS_ADMIN, outside a chroot; the kernel's log says if a \
         security module refused"
    };
    advice.into()
}

/// Returns what to do if only the namespace of this kind is missing, for this reason.
pub(super) fn for_namespace(kind: &str, reason: &str, restrictions: &Restrictions) -> String {
    if reason.ends_with(&describe(Errno::NOSPC.raw_os_error())) {
        return format!(
            "raise the host's sysctl user.max_{kind}_namespaces, or use --sandbox=best-effort"
        );
    }
    if kind != "net" || !restrictions.is_admin_without_net_admin {
        return for_refusal(&StepError::because("create it", reason), restrictions);
    }
    if restrictions.is_in_container {
        for_container(&[NO_NET_ADMIN])
    } else {
        "with CAP_SYS_ADMIN it takes CAP_NET_ADMIN too; grant both or neither".into()
    }
}

/// Lists everything that is in the way, so that one restart of the container is enough.
fn find_obstacles(restrictions: &Restrictions, is_due_to_covers: bool) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    // A filter that let the set-up get as far as `/proc`, as Podman's does, can stay.
    if restrictions.has_seccomp_filter && !(is_due_to_covers && restrictions.needs_user_namespace) {
        obstacles.push(FILTER);
    }
    if restrictions.is_proc_covered && restrictions.needs_user_namespace {
        obstacles.push(COVERED_PROC);
    }
    if restrictions.has_enforced_apparmor_profile {
        obstacles.push(APPARMOR);
    }
    if restrictions.has_selinux_container_label {
        obstacles.push(SELINUX);
    }
    if restrictions.is_root_without_setfcap && restrictions.needs_user_namespace {
        obstacles.push(NO_SETFCAP);
    }
    if restrictions.is_admin_without_net_admin {
        obstacles.push(NO_NET_ADMIN);
    }
    obstacles
}

fn for_container(obstacles: &[Obstacle]) -> String {
    let list = |field: fn(&Obstacle) -> &'static str, separator| {
        let items: Vec<_> = obstacles.iter().map(field).collect();
        items.join(separator)
    };
    format!(
        "the container's engine {}. Trees are still stopped in full. For namespaces and --sandbox, \
         start the container with these options, which weaken its own isolation:\n\
         Docker: {}\n\
         Podman: {}\n\
         Kubernetes, in its securityContext: {}",
        list(|obstacle| obstacle.what, " and "),
        list(|obstacle| obstacle.docker, " "),
        list(|obstacle| obstacle.podman, " "),
        list(|obstacle| obstacle.kubernetes, ", "),
    )
}

/// Returns what to do about a system call that came with this version of Linux and was refused.
pub(super) fn for_system_call(kernel: &str, restrictions: &Restrictions) -> String {
    let mut advice = format!("it takes Linux {kernel}");
    if restrictions.is_in_container && restrictions.has_seccomp_filter {
        advice += &format!(
            "; an old engine's filter refuses it too, so update the engine or use {}",
            FILTER.docker
        );
    }
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "create user, PID and mount namespaces";

    fn advise(step: &'static str, errno: Errno, restrictions: &Restrictions) -> String {
        for_refusal(&StepError::new(step, errno), restrictions)
    }

    fn container() -> Restrictions {
        Restrictions {
            is_in_container: true,
            has_seccomp_filter: true,
            is_proc_covered: true,
            needs_user_namespace: true,
            ..Restrictions::default()
        }
    }

    #[test]
    fn apparmor_is_blamed_only_for_its_own_answers() {
        let ubuntu = Restrictions {
            lacks_apparmor_profile: true,
            needs_user_namespace: true,
            ..Restrictions::default()
        };
        for (step, errno, is_blamed) in [
            ("write setgroups in the user namespace", Errno::ACCESS, true),
            ("write uid_map in the user namespace", Errno::PERM, true),
            (CREATE, Errno::ACCESS, true),
            (CREATE, Errno::PERM, false),
            (CREATE, Errno::NOSPC, false),
        ] {
            let advice = advise(step, errno, &ubuntu);
            assert_eq!(advice.contains("--apparmor-profile"), is_blamed, "{advice}");
        }
    }

    #[test]
    fn a_container_on_ubuntu_is_told_every_option_at_once() {
        let restrictions = Restrictions {
            has_enforced_apparmor_profile: true,
            ..container()
        };
        let expected = "\nDocker: --security-opt seccomp=unconfined --security-opt \
                        systempaths=unconfined --security-opt apparmor=unconfined\n";
        assert!(advise(CREATE, Errno::PERM, &restrictions).contains(expected));
    }

    #[test]
    fn a_filter_that_allows_namespaces_is_kept() {
        let advice = advise("mount /proc", Errno::PERM, &container());
        assert!(advice.contains("\nPodman: --security-opt unmask=ALL\n"));
    }

    #[test]
    fn a_service_is_told_of_its_unit_and_not_of_engines() {
        let service = Restrictions {
            is_in_container: false,
            ..container()
        };
        assert!(advise(CREATE, Errno::PERM, &service).contains("RestrictNamespaces="));
        assert!(advise("mount /proc", Errno::PERM, &service).contains("ProtectKernelTunables="));
    }
}
