//! Starts the helper through which some system calls of a sandbox's commands pass.

use std::os::fd::AsFd;

use boundary_sandbox::{Sandbox, helper};
use boundary_sys::error::StepError;
use boundary_workspace::Session;

use crate::runtime::explain::spell_grant;
use crate::runtime::helper_process::HelperProcess;

/// The helper is the launcher's child, so no command can see or signal it.
pub(super) fn start(
    sandbox: &mut Sandbox,
    session: Option<&Session>,
) -> Result<HelperProcess, StepError> {
    let (command_end, helper_end) = helper::channel()?;
    sandbox.set_helper(Some(command_end));
    let observer = sandbox.observer(spell_grant);
    // The workspace stays in use while the helper finishes a rename for a launcher that was killed.
    let mut kept = vec![helper_end.as_fd()];
    kept.extend(session.map(AsFd::as_fd));
    HelperProcess::start_service(c"boundary-helper", &kept, |parent| {
        // This process is idle while the boundary sets up and while it exits, so it also tidies
        // up. The next run does what it could not.
        let work_folders = session.map(Session::work_folders);
        if let Some(folders) = &work_folders {
            let _ = folders.remove_spent();
        }
        let note_renaming = |is_renaming| {
            if let Some(session) = session {
                session.note_renaming(is_renaming);
            }
        };
        helper::serve(
            &helper_end,
            parent.as_fd(),
            observer.as_ref(),
            &note_renaming,
        );
        if let Some(folders) = &work_folders {
            let _ = folders.set_aside();
        }
    })
}
