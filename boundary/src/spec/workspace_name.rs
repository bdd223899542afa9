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
        let is_folder = self.0.as_os_str().as_bytes().contains(&b'/');
        is_folder.then_some(&mut self.0)
    }
}
