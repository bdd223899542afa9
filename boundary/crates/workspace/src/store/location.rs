//! Finds the folder of a workspace from its name.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::path::xdg_folder;

use crate::error::{Result, refuse};

const MAX_NAME_LENGTH: usize = 64;

/// Where a workspace is, or will be.
#[derive(Clone, Debug)]
pub struct Location {
    /// The name as the user gave it.
    pub(crate) name: PathBuf,
    /// The absolute path of its folder, which may lead through links.
    pub(crate) path: PathBuf,
    pub(crate) is_named: bool,
}

impl Location {
    /// A name with a slash is a folder. Any other lies in [`named_workspaces_folder`].
    pub fn parse(name: &OsStr) -> Result<Self> {
        let is_named = !name.as_bytes().contains(&b'/');
        let path = if is_named {
            if let Err(rule) = check_word(name) {
                refuse!("{name:?} cannot name a workspace; {rule}, or give a path with a slash");
            }
            let Some(folder) = named_workspaces_folder() else {
                refuse!("workspaces have no folder; set HOME or XDG_STATE_HOME, or give a path");
            };
            folder.join(name)
        } else {
            std::path::absolute(name).unwrap_or_else(|_| name.into())
        };
        Ok(Self {
            name: name.into(),
            path,
            is_named,
        })
    }

    /// Returns the absolute path of the workspace's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.name)
    }
}

/// Returns the folder that holds this user's named workspaces. It may not exist yet.
pub fn named_workspaces_folder() -> Option<PathBuf> {
    let state = xdg_folder("XDG_STATE_HOME", ".local/state")?;
    Some(state.join("boundary/workspaces"))
}

/// Checks the label of a snapshot.
pub fn check_label(label: &str) -> Result<()> {
    if let Err(rule) = check_word(label.as_ref()) {
        refuse!("{label:?} cannot label a snapshot; {rule}");
    }
    Ok(())
}

/// A name or a label must not look like an option, nor hold the `@` that stands between the two.
fn check_word(word: &OsStr) -> Result<(), String> {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let bytes = word.as_bytes();
    if (1..=MAX_NAME_LENGTH).contains(&bytes.len())
        && bytes.iter().all(is_allowed)
        && !b".-".contains(&bytes[0])
    {
        return Ok(());
    }
    Err(format!(
        "use up to {MAX_NAME_LENGTH} letters, digits, `.`, `_` and `-`, not starting with `.` or `-`"
    ))
}
