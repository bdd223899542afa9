//! Finds what restricts this process, so that a refusal can be explained.
//!
//! The kernel answers a system-call filter, a security module and a covered `/proc` with the same
//! errors, and each has another cure. Nothing here is read unless something has been refused.

use std::path::Path;

use boundary_sys::error::StepError;
use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};

pub(crate) const HOW_TO_SATISFY_APPARMOR: &str = "AppArmor restricts user namespaces here, as on \
    Ubuntu 24.04; allow them with `boundary doctor --apparmor-profile | sudo tee \
    /etc/apparmor.d/boundary` and `sudo apparmor_parser --replace /etc/apparmor.d/boundary`";

#[derive(Clone, Debug, Default)]
pub(crate) struct Restrictions {
    pub(crate) is_in_container: bool,
    pub(crate) has_seccomp_filter: bool,
    /// The kernel gives a user namespace a new `/proc` only if nothing covers the present one.
    pub(crate) is_proc_covered: bool,
    pub(crate) has_enforced_apparmor_profile: bool,
    pub(crate) has_selinux_container_label: bool,
    /// This is true if AppArmor wants a profile for user namespaces, and we have none.
    pub(crate) lacks_apparmor_profile: bool,
    pub(crate) are_user_namespaces_off: bool,
    /// This is true if we lack CAP_SYS_ADMIN.
    pub(crate) needs_user_namespace: bool,
    /// Root cannot map its own id into a user namespace without CAP_SETFCAP.
    pub(crate) is_root_without_setfcap: bool,
    /// With CAP_SYS_ADMIN we make no user namespace, so the loopback takes CAP_NET_ADMIN too.
    pub(crate) is_admin_without_net_admin: bool,
}

impl Restrictions {
    pub(crate) fn inspect() -> Self {
        let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let label = read("/proc/self/attr/current");
        let has_no_profile = matches!(
            &*read("/proc/self/attr/apparmor/current"),
            "" | "unconfined"
        );
        let wants_profile = read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1";
        Self {
            is_in_container: is_in_container(),
            has_seccomp_filter: read("/proc/self/status").contains("\nSeccomp:\t2"),
            is_proc_covered: read("/proc/self/mounts").lines().any(covers_part_of_proc),
            has_enforced_apparmor_profile: label.ends_with("(enforce)"),
            has_selinux_container_label: label.contains(":container_t:"),
            lacks_apparmor_profile: wants_profile && has_no_profile,
            are_user_namespaces_off: read("/proc/sys/kernel/unprivileged_userns_clone") == "0",
            needs_user_namespace: !held.contains(CapabilitySet::SYS_ADMIN),
            is_root_without_setfcap: geteuid().is_root() && !held.contains(CapabilitySet::SETFCAP),
            is_admin_without_net_admin: held.contains(CapabilitySet::SYS_ADMIN)
                && !held.contains(CapabilitySet::NET_ADMIN),
        }
    }

    /// Returns whether the namespaces were refused for want of an AppArmor profile.
    pub(crate) fn is_due_to_apparmor(&self, refusal: &StepError) -> bool {
        // AppArmor lets the namespace be created and then denies its capabilities, or else it
        // answers with EACCES. An EPERM at the creation comes from elsewhere.
        let is_creation = refusal.step.starts_with("create ");
        let is_apparmors_answer =
            refusal.is(Errno::ACCESS) || (refusal.is(Errno::PERM) && !is_creation);
        self.lacks_apparmor_profile && self.needs_user_namespace && is_apparmors_answer
    }
}

/// Looks for the marks that Docker, Podman and Kubernetes leave.
pub(crate) fn is_in_container() -> bool {
    let files = [
        "/.dockerenv",
        "/run/.containerenv",
        "/var/run/secrets/kubernetes.io",
    ];
    files.iter().any(|file| Path::new(file).exists())
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

fn covers_part_of_proc(mount: &str) -> bool {
    let path = mount.split(' ').nth(1).unwrap_or_default();
    // The kernel keeps these folders empty for mounts, so they hide nothing.
    path.starts_with("/proc/") && !matches!(path, "/proc/sys/fs/binfmt_misc" | "/proc/fs/nfsd")
}

/// Returns a file's trimmed text, which is empty if this kernel has no such file.
fn read(path: &str) -> String {
    let bytes = std::fs::read(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.trim_matches(['\0', '\n']).to_owned()
}
