//! Remembers which files a snapshot of a live boundary has copied, so that the next can share them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use boundary_sys::error::StepError;
use boundary_sys::file_clock::Timestamp;

use crate::error::Result;
use crate::files::{Node, Tree};

/// This file only saves work, so one that cannot be read counts as empty.
const FILE_NAME: &str = "copies";

/// A file in the upper layer has the same content as long as these three stay the same.
type Version = (u64, Timestamp, u64);

fn version(node: &Node) -> Version {
    (node.inode, node.changed, node.size)
}

/// The path in the layer of each file that was copied.
#[derive(Default)]
pub(crate) struct LiveCopies(BTreeMap<Version, Vec<u8>>);

impl LiveCopies {
    pub(super) fn read(layer: &Tree) -> Self {
        match layer.read(FILE_NAME, u32::MAX.into()) {
            Ok(Some(bytes)) => Self(postcard::from_bytes(&bytes).unwrap_or_default()),
            _ => Self::default(),
        }
    }

    pub(super) fn write(&self, layer: &Tree) -> Result<()> {
        let bytes = postcard::to_stdvec(&self.0)
            .map_err(|error| StepError::because("list the copied files", error))?;
        layer.replace_file(FILE_NAME, &bytes)
    }

    pub(super) fn find(&self, node: &Node) -> Option<&Path> {
        let path = Path::new(OsStr::from_bytes(self.0.get(&version(node))?));
        let stays_inside = path.is_relative() && path.iter().all(|name| name != "..");
        stays_inside.then_some(path)
    }

    pub(super) fn add(&mut self, node: &Node, path: &Path) {
        let path = path.as_os_str().as_bytes();
        self.0.insert(version(node), path.into());
    }
}
