//! Describes a change to a sandbox that would permit something.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Path {
        access: GrantedAs,
        /// The path at which the command finds it.
        path: PathBuf,
        /// These paths below it look like credentials, and are to stay hidden.
        hidden: Vec<PathBuf>,
    },
    HostPort(u16),
}

/// How a granted path is shown.
#[derive(Clone, Debug, PartialEq)]
pub enum GrantedAs {
    Read,
    Write,
    Overlay,
    /// It is writable, and the host has it at this other path.
    Mount(PathBuf),
}

impl Grant {
    pub(super) fn of_path(access: GrantedAs, path: &Path) -> Self {
        Self::Path {
            access,
            path: path.into(),
            hidden: Vec::new(),
        }
    }

    /// Returns whether this grant permits all that the other one does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let (
            Self::Path { access, path, .. },
            Self::Path {
                access: other_access,
                path: other_path,
                ..
            },
        ) = (self, other)
        else {
            return self == other;
        };
        let is_enough = match (access, other_access) {
            // An overlay of another root's `/` shows nothing more of the host.
            (GrantedAs::Overlay, _) if path.parent().is_none() => false,
            (_, GrantedAs::Read) | (GrantedAs::Mount(_), GrantedAs::Mount(_)) => true,
            _ => access == other_access,
        };
        is_enough && other_path.starts_with(path)
    }

    pub(super) fn hides(&self, target: &Path) -> bool {
        match self {
            Self::Path { hidden, .. } => hidden.iter().any(|path| target.starts_with(path)),
            Self::HostPort(_) => false,
        }
    }
}
