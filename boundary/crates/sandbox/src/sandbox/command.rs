//! Puts one command into the sandbox, in its supervisor and then in its own process.

use std::os::fd::{AsFd, RawFd};

use boundary_report::SandboxLayer;
use boundary_supervisor::descriptors::Descriptors;
use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, set_no_new_privs};

use super::Sandbox;
use crate::mount::is_folder;
use crate::{capabilities, landlock};

impl Sandbox {
    /// Drops the descriptors that a command may not inherit, and creates its Landlock rules. The
    /// command's supervisor calls this before it forks.
    pub fn prepare(&mut self, descriptors: &mut Descriptors) -> Result<(), StepError> {
        descriptors.retain(|number| number <= 2 || self.keeps_descriptor(number));
        for (number, fd) in descriptors.iter() {
            // Paths that start at an open folder bypass the mounts. Through one, root in an image
            // could give any of the caller's files to another user.
            let is_allowed = self.keeps_descriptor(number) && self.config.image.is_none();
            if !is_allowed && is_folder(fd) {
                let step = format!("pass descriptor {number}, which leads out of the sandbox");
                return Err(StepError::new(step, Errno::ISDIR));
            }
        }
        if self.layers.has(SandboxLayer::Landlock) {
            let inherited = descriptors.iter().map(|(_, fd)| fd);
            let ruleset = landlock::command_ruleset(&self.writable_paths, inherited)?;
            self.landlock_ruleset = Some(ruleset);
        }
        Ok(())
    }

    fn keeps_descriptor(&self, number: RawFd) -> bool {
        self.config
            .keep_fd
            .iter()
            .any(|&kept| RawFd::from(kept) == number)
    }

    fn kept_capabilities(&self) -> CapabilitySet {
        match self.config.image {
            Some(_) => capabilities::OF_ROOT_IN_IMAGE,
            None => CapabilitySet::empty(),
        }
    }

    /// Keeps the command from ever gaining a capability that it is not to have. The command's
    /// process calls this before it changes its user.
    pub fn limit_capabilities(&self) {
        capabilities::limit_bounding_set(self.kept_capabilities());
    }

    /// Gives up the privileges of the command's process. This is its last step before `exec`, and
    /// it runs after `vfork`, so it must not allocate.
    pub fn confine(&self) -> Result<(), StepError> {
        if geteuid().is_root() {
            capabilities::keep_only(self.kept_capabilities())?;
        } else {
            capabilities::drop_all()?;
        }
        set_no_new_privs(true).step("give up new privileges")?;
        if let Some(ruleset) = &self.landlock_ruleset {
            landlock::restrict_self(ruleset.as_fd())?;
        }
        self.install_filter()
    }
}
