//! Starts the helper through which the commands of a workspace rename folders.

use std::os::fd::AsFd;

use boundary_sandbox::{Sandbox, renames};
use boundary_sys::error::StepError;
use boundary_sys::process::leave_working_directory;
use boundary_workspace::Session;
use rustix::process::{Signal, set_parent_process_death_signal, setpgid};

use crate::runtime::helper_process::HelperProcess;

/// The helper is the launcher's child, so no command can see or signal it.
pub(crate) fn start_rename_helper(
    sandbox: &mut Sandbox,
    session: &Session,
) -> Result<HelperProcess, StepError> {
    let (command_end, helper_end) = renames::channel()?;
    sandbox.set_rename_helper(Some(command_end));
    // The workspace stays in use while the helper finishes a rename for a launcher that was killed.
    HelperProcess::start(&[helper_end.as_fd(), session.as_fd()], |parent| {
        let _ = rustix::thread::set_name(c"boundary-rename");
        // Renames must keep working when the caller's process group is suspended.
        let _ = setpgid(None, None);
        // If we are suspended when the launcher dies, we must resume to see that.
        let _ = set_parent_process_death_signal(Some(Signal::CONT));
        leave_working_directory();
        // This process is idle while the boundary sets up and while it exits, so it also tidies
        // up. The next run does what it could not.
        let work_folders = session.work_folders();
        let _ = work_folders.remove_spent();
        renames::serve(&helper_end, parent.as_fd());
        let _ = work_folders.set_aside();
    })
}
