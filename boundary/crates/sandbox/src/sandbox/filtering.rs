//! Chooses the commands' system-call filter, and connects it to the helper.

use boundary_sys::error::StepError;
use rustix::process::{getegid, geteuid};

use super::Sandbox;
use crate::denials::{DenialQuery, Grant, Observer};
use crate::helper::{CommandEnd, OtherIdsFlag};
use crate::seccomp::{Extras, Filter, IdChanges};

impl Sandbox {
    /// Returns whether some calls of the commands must pass through [`crate::helper::serve`].
    pub fn needs_helper(&self) -> bool {
        self.is_observed || self.layout.has_workspace || self.guards_set_id()
    }

    /// Returns whether the commands run in an image, and can change the mode of a file of the host.
    pub(super) fn guards_set_id(&self) -> bool {
        self.config.image.is_some()
            && (self.may_inherit_files || !self.writable_on_host().is_empty())
    }

    fn id_changes(&self) -> IdChanges {
        match &self.config.image {
            Some(image) if !image.has_id_range => IdChanges::Pretended,
            Some(_) if !self.writable_on_host().is_empty() => IdChanges::PassedOn,
            _ => IdChanges::Unfiltered,
        }
    }

    pub(super) fn compile_filter(&self, guards_set_id: bool) -> Result<Filter, StepError> {
        Filter::compile(Extras {
            passes_renames_on: self.layout.has_workspace,
            id_changes: self.id_changes(),
            guards_set_id,
            is_observed: self.is_observed,
        })
    }

    /// Lets the next command use `openat2`, although no filter can see its mode. This is only for a
    /// fork of our own that sets no set-id bit and runs no program. Its supervisor calls this.
    pub fn trust_modes_of_command(&mut self) -> Result<(), StepError> {
        if self.guards_set_id() && self.seccomp_filter.is_some() {
            self.seccomp_filter = Some(self.compile_filter(false)?);
        }
        Ok(())
    }

    /// Connects the commands to the helper. With `None`, this process lets go of that link.
    pub fn set_helper(&mut self, helper: Option<CommandEnd>) {
        if let Some(helper) = &helper {
            self.other_ids = Some(helper.other_ids);
        }
        self.helper = helper;
    }

    /// Returns what the helper needs to record denials, if it is to. `spell` writes a grant as flags.
    pub fn observer(&self, spell: fn(&Grant) -> String) -> Option<Observer> {
        self.is_observed
            .then(|| Observer::new(&self.layout, &self.config, spell))
    }

    /// Has the denials of the next command recorded. Its supervisor calls this before it forks.
    pub fn observe_command(&mut self) -> Result<Option<DenialQuery>, StepError> {
        match &mut self.helper {
            Some(helper) if self.is_observed => helper.observe().map(Some),
            _ => Ok(None),
        }
    }

    /// Returns whether a command in an image may have left a file of another owner on the host.
    pub fn has_used_other_ids(&self) -> bool {
        self.id_changes() == IdChanges::PassedOn && self.other_ids.is_some_and(OtherIdsFlag::is_set)
    }

    /// Installs the filter in the command's process, and hands its listener to the helper. This
    /// runs after `vfork`, so it must not allocate.
    pub(super) fn install_filter(&self) -> Result<(), StepError> {
        let (mut listener, mut hears_id_changes) = (None, false);
        if let Some(filter) = &self.seccomp_filter {
            // Where the kernel gives no listener, renaming a folder of the host fails with `EXDEV`.
            if self.helper.is_some() {
                listener = filter.apply_with_listener().ok();
                hears_id_changes = listener.is_some();
                listener = listener.or_else(|| filter.apply_with_set_id_listener());
            }
            if listener.is_none() {
                filter.apply()?;
            }
        }
        let Some(helper) = &self.helper else {
            return Ok(());
        };
        if !hears_id_changes || !geteuid().is_root() || !getegid().is_root() {
            helper.other_ids.set();
        }
        match listener {
            Some(listener) => helper.send(&listener),
            None => Ok(()),
        }
    }
}
