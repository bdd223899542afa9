//! Chooses what keeps the command's processes from escaping: a PID namespace, being PID 1 already,
//! or being a subreaper.

use boundary_report::{Containment, Report, SandboxMode};
use boundary_sandbox::Namespaces;
use boundary_sys::error::StepError;
use rustix::process::getpid;
use rustix::thread::{CapabilitySet, capabilities};

use crate::runtime::user_namespace::IdMaps;

/// A containment, and the reason why it was chosen.
#[derive(Clone, Debug)]
pub(crate) struct ContainmentChoice {
    pub(super) containment: Containment,
    pub(super) sandbox_mode: Option<SandboxMode>,
    /// Without CAP_SYS_ADMIN, we need a user namespace to make the other ones.
    pub(super) is_admin: bool,
    /// An image has a user namespace in any case, with these ids.
    pub(super) image_ids: Option<IdMaps>,
    reason: String,
    /// This is true if the user asked for this containment, or for a sandbox that requires it.
    is_required: bool,
}

impl ContainmentChoice {
    /// Chooses the containment to try first.
    pub(crate) fn new(wanted: Option<Containment>, sandbox_mode: Option<SandboxMode>) -> Self {
        let held = match capabilities(None) {
            Ok(sets) => sets.effective,
            Err(_) => CapabilitySet::empty(),
        };
        let is_admin = held.contains(CapabilitySet::SYS_ADMIN);
        let (containment, reason) = match wanted {
            Some(containment) => (containment, "it was asked for"),
            None if sandbox_mode.is_some() => (Containment::Namespace, "the sandbox needs it"),
            None if getpid().is_init() => (Containment::Init, "already PID 1"),
            None if is_admin => (
                Containment::Namespace,
                "a PID namespace with its own /proc can be set up",
            ),
            None if held.is_empty() => (
                Containment::Namespace,
                "a PID namespace can be set up in a user namespace",
            ),
            None => (
                Containment::Subreaper,
                "cannot create a PID namespace without CAP_SYS_ADMIN, \
                 and a user namespace would take the other capabilities from the command",
            ),
        };
        let is_sandbox_required = sandbox_mode.is_some_and(|mode| mode != SandboxMode::BestEffort);
        Self {
            containment,
            sandbox_mode,
            is_admin,
            image_ids: None,
            reason: reason.into(),
            is_required: wanted.is_some() || is_sandbox_required,
        }
    }

    /// Returns whether a weaker containment may replace this one.
    pub(super) fn may_fall_back(&self) -> bool {
        self.has_namespaces() && !self.is_required && self.image_ids.is_none()
    }

    /// Switches to a containment without namespaces, and keeps the refusal as the reason.
    pub(super) fn fall_back(&mut self, refusal: &StepError) {
        self.containment = if getpid().is_init() {
            Containment::Init
        } else {
            Containment::Subreaper
        };
        self.reason = refusal.to_string();
    }

    /// Returns a report that states only this choice.
    pub(super) fn blank_report(&self) -> Box<Report> {
        Box::new(Report::blank(Some(self.containment), self.reason.clone()))
    }

    pub(super) fn has_namespaces(&self) -> bool {
        self.containment == Containment::Namespace
    }

    pub(super) fn has_user_namespace(&self) -> bool {
        self.has_namespaces() && (!self.is_admin || self.image_ids.is_some())
    }

    /// Tells the sandbox which kind of namespaces it can build on.
    pub(super) fn namespaces(&self) -> Namespaces {
        if !self.has_namespaces() {
            Namespaces::Unavailable(self.reason.clone())
        } else if self.has_user_namespace() {
            Namespaces::Unprivileged
        } else {
            Namespaces::Privileged
        }
    }
}
