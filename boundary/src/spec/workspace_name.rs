//! The value of `--workspace`, which is a name or a folder.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use boundary_workspace::Location;
use serde::Deserialize;

use super::option_types::OptionValue;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct WorkspaceName(PathBuf);

impl WorkspaceName {
    /// Returns the name, or the folder as an absolute path, which means the same in any directory.
    pub(crate) fn anchored(&self) -> OsString {
        match std::path::absolute(&self.0) {
            Ok(folder) if self.is_folder() => folder.into(),
            _ => self.0.clone().into(),
        }
    }

    fn is_folder(&self) -> bool {
        self.0.as_os_str().as_bytes().contains(&b'/')
    }

    pub(crate) fn location(&self) -> Result<Location> {
        Ok(Location::parse(self.0.as_os_str())?)
    }
}

impl From<OsString> for WorkspaceName {
    fn from(name: OsString) -> Self {
        Self(name.into())
    }
}

impl OptionValue for WorkspaceName {
    fn host_path(&mut self) -> Option<&mut PathBuf> {
        self.is_folder().then_some(&mut self.0)
    }
}
