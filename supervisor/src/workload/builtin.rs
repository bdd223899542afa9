//! Runs a part of this program where a command would run, and with a command's rights.

use std::ffi::CString;

use boundary_report::FAILED;
use boundary_sys::error::Step;
use boundary_sys::process::{self, Forked};
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};

use super::command::Workload;
use super::diagnosis::explain_chdir;
use super::hooks::CommandHooks;
use super::identity::UserChange;
use super::spawn::CHDIR_STEP;
use super::start_failure::{StartFailure, explain_fork};
use crate::descriptors::Descriptors;
use crate::writer::print_error;

/// This takes the command's arguments, and returns its exit status.
pub type Builtin = fn(&[CString]) -> u8;

impl Workload {
    /// Forks, because a builtin allocates and never calls `exec`. The workload must ask for a
    /// session of its own, since the child may not have joined a group when this returns.
    pub(crate) fn spawn_builtin(
        &self,
        builtin: Builtin,
        mut descriptors: Descriptors,
        hooks: &dyn CommandHooks,
    ) -> Result<Pid, StartFailure> {
        descriptors
            .resolve_collisions()
            .step("arrange the command's descriptors")?;
        if let Forked::Parent(child) = process::fork()
            .step("fork the command")
            .map_err(explain_fork)?
        {
            return Ok(child);
        }
        let user_change = self.user.as_ref().map(UserChange::new);
        match self.set_up_child(None, user_change.as_ref(), &descriptors, hooks) {
            Ok(()) => {
                // A change of user resets this to the machine's default, which may let that user's
                // other processes read the caller's variables in our memory.
                let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
                descriptors.close_others();
                process::exit(builtin(&self.argv))
            }
            Err(failure) if failure.step == CHDIR_STEP => {
                print_error(explain_chdir(self, failure).message)
            }
            Err(failure) => print_error(failure),
        }
        process::exit(FAILED)
    }
}
