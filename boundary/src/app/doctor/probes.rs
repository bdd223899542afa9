//! Tries each feature for real. A probe runs no command, and leaves nothing behind.

use std::path::Path;

use boundary_report::{Containment, Report, SandboxMode};
use boundary_sandbox::Sandbox;
use boundary_supervisor::tree::proc;
use boundary_sys::error::Step;
use boundary_sys::process;
use rustix::process::{PidfdFlags, WaitOptions, getpid, pidfd_open, waitpid};

use crate::error::{Result, refuse};
use crate::runtime::boundary_fork::{ForkSide, fork_boundary};
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::ContainmentChoice;
use crate::runtime::launcher;

pub(super) fn probe_pidfd() -> Result<()> {
    pidfd_open(getpid(), PidfdFlags::empty()).step("open a pidfd")?;
    Ok(())
}

pub(super) fn probe_child_lists() -> Result<()> {
    if !proc::lists_children() {
        refuse!("/proc does not list children");
    }
    Ok(())
}

pub(super) fn probe_folder_notification() -> Result<()> {
    launcher::watch_folder(Path::new("/")).step("watch a folder")?;
    Ok(())
}

pub(super) fn probe_containment(containment: Option<Containment>) -> Result<Report> {
    probe_boundary(
        ContainmentChoice::new(containment, None),
        Confinement::default(),
    )
}

/// Builds every layer that the machine allows. `containment` is `None` to go on without namespaces
/// if they or the mounts are refused.
pub(super) fn probe_sandbox(containment: Option<Containment>) -> Result<Report> {
    let confinement = Confinement::with_sandbox(Sandbox::trial()?);
    let choice = ContainmentChoice::new(containment, Some(SandboxMode::BestEffort));
    probe_boundary(choice, confinement)
}

/// Sets up a real boundary that exits at once, and returns the report of its set-up.
fn probe_boundary(mut choice: ContainmentChoice, mut confinement: Confinement) -> Result<Report> {
    match fork_boundary(&mut choice, &mut confinement)? {
        ForkSide::Boundary { .. } => process::exit(0),
        ForkSide::Launcher {
            boundary,
            report,
            channel,
        } => {
            waitpid(Some(boundary), WaitOptions::empty()).step("wait for the boundary")?;
            if channel.is_closed() {
                refuse!("the boundary was killed");
            }
            Ok(*report)
        }
    }
}
