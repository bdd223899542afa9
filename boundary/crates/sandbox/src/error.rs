//! The errors of this crate. They name no flags, so that a front end can word them itself.

use std::io;
use std::path::PathBuf;

use boundary_sys::error::StepError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sandbox cannot be planned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path in the configuration does not exist or cannot be reached.
    #[error("cannot resolve {path:?}")]
    UnresolvedPath {
        path: PathBuf,
        role: PathRole,
        source: io::Error,
    },
    #[error("the root {0:?} is not a folder")]
    RootIsNotAFolder(PathBuf),
    #[error("an overlay on {0:?} needs a folder other than /")]
    InvalidOverlay(PathBuf),
    #[error("only a folder other than / can be mounted as an overlay, and {0:?} is none")]
    InvalidOverlayMount(PathBuf),
    #[error("the workspace has changes to all of {0:?}, which this run hides")]
    KeptFolderIsHidden(PathBuf),
    #[error("the workspace cannot keep both {0:?} and {1:?}, which overlap")]
    KeptTwice(PathBuf, PathBuf),
    #[error("the workspace keeps all of {kept:?}, of which {part:?} is a part")]
    PartOfKeptFolder { kept: PathBuf, part: PathBuf },
    #[error("git tracks the folder {0:?}, and would take its hidden files for deleted")]
    HidesTrackedFolder(PathBuf),
    #[error("the host's / would cover the image")]
    CoversImage,
    #[error("hiding {0:?} would hide the working directory")]
    HidesWorkingDirectory(PathBuf),
    #[error("cannot hide what {glob:?} matches: {problem}")]
    UnusableGlob { glob: PathBuf, problem: String },
    #[error("a sandboxed command may have made the link {link:?} to the hidden {target:?}")]
    UntrustedLink {
        link: PathBuf,
        target: PathBuf,
        role: PathRole,
    },
    #[error(transparent)]
    Step(#[from] StepError),
}

/// The field of [`crate::Config`] that a path came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathRole {
    Read,
    Write,
    Overlay,
    Hide,
    Root,
    Mount,
}
