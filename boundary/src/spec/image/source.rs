//! The value of `--image`, which is a name or a path.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::spec::option_types::OptionValue;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct ImageSource(pub(super) PathBuf);

impl ImageSource {
    /// A name may have slashes in it, but cannot start as these do.
    pub(super) fn is_surely_a_path(&self) -> bool {
        matches!(self.0.as_os_str().as_bytes(), [b'/' | b'.' | b'~', ..])
    }
}

impl From<OsString> for ImageSource {
    fn from(text: OsString) -> Self {
        Self(text.into())
    }
}

impl OptionValue for ImageSource {
    fn host_path(&mut self) -> Option<&mut PathBuf> {
        self.is_surely_a_path().then_some(&mut self.0)
    }
}
