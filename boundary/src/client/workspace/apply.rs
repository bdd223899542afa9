//! Applies a workspace's changes, and tells a conflict from a failure.

use std::io;

use boundary_workspace::Summary;

use crate::client::call::{Call, failure};

/// With this status the program still prints its summary.
const CONFLICT_STATUS: i32 = 1;

/// How [`Workspace::apply`](crate::Workspace::apply) works.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ApplyOptions {
    force: bool,
    dry_run: bool,
}

/// Why [`Workspace::apply`](crate::Workspace::apply) did not apply the changes.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The host has changed the paths in [`Summary::conflicts`] too, so nothing was applied.
    #[error("nothing was applied, because the host has changed these too: {:?}", .0.conflicts)]
    Conflicts(Box<Summary>),
    /// The program could not be started, refused the call or failed.
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl ApplyOptions {
    /// Makes the changes, unless one of them is in conflict.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also replaces what the host has changed.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Gives the list of changes or the conflicts, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    pub(super) fn run(self, call: Call) -> Result<Summary, ApplyError> {
        let output = call
            .flag("--json", true)
            .flag("--force", self.force)
            .flag("--dry-run", self.dry_run)
            .output()?;
        let summary = serde_json::from_slice(&output.stdout);
        match (output.status.code(), summary) {
            (Some(0), Ok(summary)) => Ok(summary),
            (Some(0), Err(error)) => Err(ApplyError::Failed(error.into())),
            (Some(CONFLICT_STATUS), Ok(summary)) => Err(ApplyError::Conflicts(Box::new(summary))),
            _ => Err(ApplyError::Failed(failure(&output))),
        }
    }
}

/// This lets `?` pass a conflict on from a function that returns an [`io::Result`].
impl From<ApplyError> for io::Error {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Failed(error) => error,
            conflicts => Self::other(conflicts),
        }
    }
}
