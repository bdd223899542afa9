//! Words the sandbox crate's errors in terms of the flags, which that crate does not know.

use std::io::ErrorKind;

use boundary_sandbox::{Error as PlanError, PathRole};
use boundary_sys::error::Step;

use crate::error::Error;

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        let message = match error {
            PlanError::Step(error) => return Self::Step(error),
            PlanError::UnresolvedPath {
                path,
                role: PathRole::Hide,
                source,
            } if source.kind() == ErrorKind::NotFound => format!(
                "cannot use {path:?} for --hide: No such file or directory; for a path that may \
                 be missing, use --hide-matching"
            ),
            PlanError::UnusableGlob { glob, problem } => {
                format!("--hide-matching {glob:?}: {problem}")
            }
            PlanError::UnresolvedPath { path, role, source } => {
                let step = format!("use {path:?} for {}", flag(role));
                let Err(error) = Err::<std::convert::Infallible, _>(source).step_with(|| step);
                return Self::Step(error);
            }
            PlanError::UntrustedLink { link, target, role } => format!(
                "a sandboxed command may have made the link {link:?}, which leads into a hidden \
                 folder; if it is yours, use {} {target:?}",
                flag(role)
            ),
            PlanError::RootIsNotAFolder(path) => format!("--root {path:?}: it takes a folder"),
            PlanError::InvalidOverlay(path) => {
                format!(
                    "--overlay {path:?}: it takes a folder other than /, unless there is a --root"
                )
            }
            PlanError::InvalidOverlayMount(path) => {
                format!("--mount {path:?}: `:overlay` takes a folder other than /")
            }
            PlanError::KeptTwice(first, second) if first == second => format!(
                "the workspace cannot keep {first:?} at two paths; make one of them read-only, with \
                 --read or :ro"
            ),
            PlanError::KeptFolderIsHidden(path) => format!(
                "the workspace has changes to all of {path:?}, which this run would hide; add \
                 --overlay {path:?}, or use another workspace"
            ),
            PlanError::KeptTwice(first, second) => format!(
                "the workspace cannot keep both {first:?} and {second:?}, which overlap; give one of \
                 them as read-only, with --read or :ro"
            ),
            PlanError::PartOfKeptFolder { kept, part } => format!(
                "the workspace has changes to all of {kept:?}; mount that in place of {part:?}, or \
                 use another workspace"
            ),
            PlanError::HidesTrackedFolder(path) => format!(
                "--hide {path:?}: git tracks that folder, and in an image would commit its files as \
                 deleted; hide the files in it with --hide-matching"
            ),
            PlanError::CoversImage => {
                "the host's / would cover the image; show it elsewhere, with --mount /:/host:ro"
                    .into()
            }
            PlanError::HidesWorkingDirectory(path) => format!(
                "--hide {path:?} would hide the working directory; run from elsewhere, or use --cwd"
            ),
        };
        Self::Refused(message)
    }
}

fn flag(role: PathRole) -> &'static str {
    match role {
        PathRole::Read => "--read",
        PathRole::Write => "--write",
        PathRole::Overlay => "--overlay",
        PathRole::Hide => "--hide",
        PathRole::Root => "--root",
        PathRole::Mount => "--mount",
    }
}
