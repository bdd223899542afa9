//! Disarms what the commands have left for the host's git, once they are gone.

use boundary_supervisor::event_log::EventLog;
use rustix::process::{chroot, fchdir};

use super::Sandbox;
use crate::git;

impl Sandbox {
    /// Makes the host's paths lead to the host's files again, for a boundary that must clean up in
    /// the launcher's place. Every command must be gone.
    pub fn return_to_host(&mut self) {
        if let Some(tree) = &self.host_tree {
            self.has_left_host = fchdir(tree).and_then(|()| chroot(".")).is_err();
        }
    }

    /// Returns whether this process can reach the host's files by their own paths.
    pub fn sees_host(&self) -> bool {
        !self.has_left_host
    }

    /// Disarms the git files that the command created where no mount could prevent it. The last
    /// layer calls this once the tree is gone.
    pub fn quarantine_planted_files(&self, event_log: &EventLog) {
        if self.sees_host() {
            for layout in &self.host_layouts {
                git::inspect_known_files(layout, &self.config, event_log);
            }
        }
    }

    /// Does the same for files that lost their mounts, and for new and nested repositories. This
    /// may read every writable folder, so only one process calls it. It gives up sooner once
    /// `is_stopping` returns true.
    pub fn quarantine_planted_repositories(
        &self,
        event_log: &EventLog,
        is_stopping: &dyn Fn() -> bool,
    ) {
        if self.sees_host() {
            for layout in &self.host_layouts {
                git::check_replaced_files(layout, event_log);
                git::inspect_other_repositories(layout, &self.config, event_log, is_stopping);
            }
        }
    }
}
