//! Makes a review's changes on the host.
//!
//! 1. Every new file is written to a staging folder, so a full disk changes nothing.
//! 2. Each change is then one system call, so a kill leaves every file old or new. A repeat finds
//!    the finished ones the same on both sides, and does the rest.
//! 3. What a change displaces goes to the staging folder, and is checked there. If the host has
//!    changed it meanwhile, all changes are undone.

mod order;
mod staging;
mod steps;

use rustix::fs::Mode;
use rustix::process::umask;

use self::staging::Staging;
use self::steps::Step;
use crate::error::{Result, refuse};
use crate::review::{Change, Review, Verdict};
use crate::settle::drop_what_the_host_has;
use crate::store::Workspace;
use crate::summary::Summary;

pub enum Outcome {
    Applied(Summary),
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
    forget_applied_changes(workspace, &mut review)?;
    summary.applied = true;
    Ok(Outcome::Applied(summary))
}

/// Returns the change whose path the host has changed since the review, if there is one.
fn change_host<'a>(workspace: &Workspace, review: &'a Review) -> Result<Option<&'a Change>> {
    let mut stagings = Vec::new();
    for folder in &review.folders {
        stagings.push(Staging::new(workspace, &folder.comparison));
    }
    let mut steps = Vec::new();
    for change in order::sorted(review) {
        workspace.progress.advance("copying")?;
        let staged = stagings[change.folder].add(change)?;
        let comparison = &review.folders[change.folder].comparison;
        steps.push(Step::new(change, comparison, staged)?);
    }
    for staging in &stagings {
        staging.flush()?;
    }
    for step in &steps {
        if !step.is_host_as_reviewed()? {
            return Ok(Some(step.change));
        }
    }

    for (position, step) in steps.iter().enumerate() {
        let _ = workspace.progress.advance("applying");
        let result = step.take();
        if matches!(result, Ok(true)) {
            continue;
        }
        let mut undone = Ok(());
        for earlier in steps[..position].iter().rev() {
            undone = undone.and(earlier.undo());
        }
        if let Err(error) = undone {
            refuse!(
                "the apply had to stop at {:?}, and could not undo all that it had done: {error}; \
                 each file is old, new or the host's own, so look at the diff again",
                step.change.shown_path
            );
        }
        return result.map(|_| Some(step.change));
    }
    for staging in &stagings {
        staging.flush()?;
    }
    Ok(None)
}

/// Makes the applied paths count as unchanged, so that work can go on in the workspace.
fn forget_applied_changes(workspace: &mut Workspace, review: &mut Review) -> Result<()> {
    let is_live = workspace.is_in_use()?;
    for folder in &mut review.folders {
        for (position, verdict) in folder.verdicts.iter().enumerate() {
            let is_whole = match verdict {
                Verdict::Apply(details) => {
                    details.checked_content.is_none() || details.held_back.is_none()
                }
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
        drop_what_the_host_has(workspace)?;
    }
    Ok(())
}
