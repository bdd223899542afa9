//! Makes a review's changes on the host.
//!
//! 1. Every new file is written to a staging folder, so a full disk changes nothing.
//! 2. Each change is then one system call, so a kill leaves every file old or new. A repeat finds
//!    the finished ones the same on both sides, and does the rest.
//! 3. What a change displaces goes to the staging folder, and is checked there. If the host has
//!    changed it meanwhile, all changes are undone.

mod host_change;
mod order;
mod staging;

use rustix::fs::Mode;
use rustix::process::umask;

use self::host_change::{ChangeOutcome, HostChange};
use self::staging::Staging;
use crate::error::{Error, Result, refuse};
use crate::review::{Change, Review, Verdict};
use crate::store::Workspace;
use crate::summary::Summary;
use crate::trim::{Trim, rewrite_layers};

pub enum Outcome {
    /// The error, if there is one, kept the applied changes from being taken out of the workspace.
    Applied(Summary, Option<Error>),
    /// Nothing was changed, because of the summary's conflicts.
    Conflicts(Summary),
}

/// Applies a review of this workspace. `is_forced` lets it replace what the host had changed by the
/// time of the review.
pub fn apply(workspace: &mut Workspace, mut review: Review, is_forced: bool) -> Result<Outcome> {
    let mut summary = review.summary().clone();
    if !summary.conflicts.is_empty() && !is_forced {
        return Ok(Outcome::Conflicts(summary));
    }
    // After a kill, our own changes must not look like the host's.
    for folder in &review.folders {
        folder.comparison.save_originals(workspace)?;
    }
    let callers_umask = umask(Mode::empty());
    let late_conflict = change_host(workspace, &review);
    umask(callers_umask);
    if let Some(change) = late_conflict? {
        summary.conflicts = vec![change.shown_path.to_string_lossy().into()];
        return Ok(Outcome::Conflicts(summary));
    }
    summary.applied = true;
    let forgotten = forget_applied_changes(workspace, &mut review);
    Ok(Outcome::Applied(summary, forgotten.err()))
}

/// Returns the change whose path the host has changed since the review, if there is one.
fn change_host<'a>(workspace: &Workspace, review: &'a Review) -> Result<Option<&'a Change>> {
    let mut stagings = Vec::new();
    for folder in &review.folders {
        stagings.push(Staging::new(workspace, &folder.comparison));
    }
    let mut host_changes = Vec::new();
    for change in order::sorted(review) {
        workspace.progress.advance("copying")?;
        let staged = stagings[change.folder].add(change)?;
        let comparison = &review.folders[change.folder].comparison;
        host_changes.push(HostChange::new(change, comparison, staged)?);
    }
    check_workspace_stood_still(workspace, review)?;
    stagings.iter().try_for_each(Staging::flush)?;
    for host_change in &host_changes {
        if !host_change.is_host_as_reviewed()? {
            return Ok(Some(host_change.change));
        }
    }

    for (position, host_change) in host_changes.iter().enumerate() {
        let _ = workspace.progress.advance("applying");
        let made = host_change.make();
        let made_count = match made {
            Ok(ChangeOutcome::Applied) => continue,
            Ok(ChangeOutcome::DisplacedNewerFile) => position + 1,
            Ok(ChangeOutcome::Skipped) | Err(_) => position,
        };
        undo(&host_changes[..made_count], stagings)?;
        return made.map(|_| Some(host_change.change));
    }
    stagings.iter().try_for_each(Staging::flush)?;
    Ok(None)
}

/// A pause cannot hold a command that starts after it.
fn check_workspace_stood_still(workspace: &Workspace, review: &Review) -> Result<()> {
    if !workspace.is_in_use()? {
        return Ok(());
    }
    workspace.await_end_of_rename()?;
    for folder in &review.folders {
        if !folder
            .comparison
            .stored
            .is_upper_as_read(&workspace.progress)?
        {
            refuse!("a command changed the workspace meanwhile, so nothing was applied; try again");
        }
    }
    Ok(())
}

fn undo(made: &[HostChange], stagings: Vec<Staging>) -> Result<()> {
    let mut first_error = None;
    for host_change in made.iter().rev() {
        if let Err(error) = host_change.undo() {
            first_error.get_or_insert(error);
        }
    }
    let Some(error) = first_error else {
        return Ok(());
    };
    let folders = Vec::from_iter(stagings.into_iter().filter_map(Staging::keep));
    refuse!(
        "the host changed during the apply, which could not be undone whole: {error}; look at the \
         diff again. The files that it replaced are in {folders:?}"
    )
}

/// Makes the applied paths count as unchanged, so that work can go on in the workspace.
fn forget_applied_changes(workspace: &mut Workspace, review: &mut Review) -> Result<()> {
    let is_live = workspace.is_in_use()?;
    for folder in &mut review.folders {
        for (position, verdict) in folder.verdicts.iter().enumerate() {
            let is_whole = match verdict {
                Verdict::Apply(details) => !details.is_partial_merge(),
                Verdict::Same => true,
                _ => continue,
            };
            workspace.progress.advance("recording")?;
            folder
                .comparison
                .note_applied(position, is_whole, is_live)?;
        }
        folder.comparison.save_originals(workspace)?;
    }
    // Mounted layers must not change, so for a live boundary this waits until its end.
    if !is_live && !review.folders.is_empty() {
        rewrite_layers(workspace, Trim::AllButChanges)?;
    }
    Ok(())
}
