//! Opens a workspace, and gives this process the right to read all that is in it.

use std::ffi::OsStr;

use boundary_workspace::{Location, Workspace};

use crate::app::cli::progress::ProgressLine;
use crate::error::Result;
use crate::runtime::user_namespace::override_own_permissions;
use crate::runtime::workspace::Pause;

pub(super) fn open(name: &OsStr, line: &ProgressLine) -> Result<Workspace> {
    let workspace = Workspace::open(&Location::parse(name)?, line.progress())?;
    let _ = override_own_permissions();
    Ok(workspace)
}

/// Opens a workspace, and pauses the commands of the boundary that uses it, if there is one.
pub(super) fn open_paused(name: &OsStr, line: &ProgressLine) -> Result<(Workspace, Option<Pause>)> {
    let workspace = Workspace::open(&Location::parse(name)?, line.progress())?;
    // This comes first, because a process in another user namespace may not trace the commands.
    let mut pause = None;
    if let Some(pid_namespace) = workspace.pid_namespace_of_boundary()? {
        pause = Some(Pause::begin(pid_namespace)?);
    }
    let _ = override_own_permissions();
    Ok((workspace, pause))
}
