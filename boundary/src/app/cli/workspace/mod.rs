//! Implements `boundary workspace`.

mod git_settings;
mod listing;
mod opening;
mod review;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use boundary_report::Exit;
use boundary_workspace::{Location, check_label};
use clap::Subcommand;

use self::opening::{open, open_paused};
use super::progress::ProgressLine;
use crate::app::output::Format;
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::runtime::user_namespace::override_own_permissions;
use crate::spec::image::open_kept;

#[derive(Debug, PartialEq, Subcommand)]
pub(super) enum WorkspaceCommand {
    /// List your named workspaces, or describe one
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
        /// A workspace's name, or its folder
        name: Option<OsString>,
    },
    /// Show what differs from the host's folders, as a patch for git
    Diff(review::Diff),
    /// Make those changes on the host; a conflict makes none, and exits 1
    Apply(review::Apply),
    /// Save the present files under a label
    Snapshot {
        /// A workspace's name, or its folder
        name: OsString,
        /// A name for the snapshot
        label: String,
    },
    /// Go back to a snapshot, and throw the later changes away
    Restore {
        /// A workspace's name, or its folder
        name: OsString,
        /// The snapshot's name
        label: String,
    },
    /// Make an independent copy of a workspace or a snapshot
    Fork {
        /// The workspace or snapshot to start from
        #[arg(value_name = "NAME[@LABEL]")]
        source: OsString,
        /// The new workspace's name, or its folder
        new: OsString,
    },
    /// Remove a workspace or one snapshot; its forks are not harmed
    Remove {
        /// The workspace or snapshot to remove
        #[arg(value_name = "NAME[@LABEL]")]
        target: OsString,
    },
}

impl WorkspaceCommand {
    pub(super) fn execute(self, caller: &Caller) -> Result<Exit> {
        // Every operation can be killed at any instant, so none needs to handle a signal.
        caller.signals.restore();
        let line = ProgressLine::new();
        match self {
            Self::List { json, name } => {
                return listing::list(name, Format::from_json_flag(json), &line, caller);
            }
            Self::Diff(diff) => return diff.execute(&line, caller),
            Self::Apply(apply) => return apply.execute(&line, caller),
            Self::Snapshot { name, label } => {
                check_label(&label)?;
                let (mut workspace, _pause) = open_paused(&name, &line)?;
                boundary_workspace::snapshot(&mut workspace, &label)?;
            }
            Self::Restore { name, label } => {
                boundary_workspace::restore(&mut open(&name, &line)?, &label)?;
            }
            Self::Fork { source, new } => {
                let ((name, label), new) = (split_label(&source), Location::parse(&new)?);
                let (mut workspace, _pause) = match label {
                    Some(_) => (open(name, &line)?, None),
                    None => open_paused(name, &line)?,
                };
                let image = workspace.image().map(open_kept).transpose()?;
                if let Some(stored) = image.as_ref().and_then(|image| image.stored.as_ref()) {
                    stored.note_workspace(new.path())?;
                }
                boundary_workspace::fork(&mut workspace, label.as_deref(), &new)?;
            }
            Self::Remove { target } => match split_label(&target) {
                (name, Some(label)) => {
                    boundary_workspace::remove_snapshot(&mut open(name, &line)?, &label)?;
                }
                (name, None) => {
                    let _ = override_own_permissions();
                    boundary_workspace::remove(&Location::parse(name)?, &line.progress())?
                }
            },
        }
        Ok(Exit::Code(0))
    }
}

/// Splits `NAME@LABEL`. An `@` before the last slash is part of a folder's path.
fn split_label(text: &OsStr) -> (&OsStr, Option<String>) {
    let bytes = text.as_bytes();
    match bytes.iter().rposition(|byte| b"@/".contains(byte)) {
        Some(at) if bytes[at] == b'@' => {
            let label = String::from_utf8_lossy(&bytes[at + 1..]);
            (OsStr::from_bytes(&bytes[..at]), Some(label.into()))
        }
        _ => (text, None),
    }
}
