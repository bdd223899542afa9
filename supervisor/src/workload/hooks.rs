//! Lets the layer above confine a command, without this crate knowing how.

use boundary_report::{Cause, Report};
use boundary_sys::error::StepError;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;

use super::command::Workload;
use crate::descriptors::Descriptors;
use crate::message::Order;

/// The steps that the layer above adds to a command's run, in the order in which they are called.
///
/// The two `before` steps run in a `vfork` child, and so must not allocate.
pub trait CommandHooks {
    /// Sees the command's final descriptors, and may take some away.
    fn prepare(
        &mut self,
        workload: &Workload,
        descriptors: &mut Descriptors,
    ) -> Result<(), StepError>;
    /// Hears that the command is a builtin, and so our own code.
    fn prepare_builtin(&mut self) -> Result<(), StepError>;
    /// Returns whether the command's files may be hostile, and must not lead to our descriptors.
    fn is_sandboxed(&self) -> bool;
    /// Returns whether a limit on the command's processes counts ours too.
    fn limits_our_processes(&self) -> bool;
    /// Runs in the new process while it still has our privileges.
    fn before_user_change(&self) -> Result<(), StepError>;
    /// Runs in the new process once it has its user and its working directory.
    fn before_exec(&self) -> Result<(), StepError>;
    /// Releases whatever the earlier steps needed, now that the command runs or has failed to.
    fn entered(&mut self);
    /// Makes `poll` wake when [`Self::check`] is next due.
    fn watch<'a>(&'a self, poll: &mut Poll<'a>);
    /// Looks at the tree, and returns the order that ends it if it has exceeded a limit of its own.
    /// The supervisor calls this each time before it reaps.
    fn check(&mut self, stop_signal: Signal) -> Option<Order>;
    /// Returns the limit that the kernel has enforced by itself, if any.
    fn exceeded_limit(&self) -> Option<Cause>;
    /// Undoes what the command must not leave behind, now that its tree is gone.
    fn after_end(&self);
    /// Adds the figures that only the layer above can know to the report.
    fn account(&self, report: &mut Report);
}
