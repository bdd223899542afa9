//! The list of the files that a workspace has copied without changing them.
//!
//! Such a copy must stay while the host's file is the same, since a build tool goes by its newer
//! time. It must go once the host's file changes, or it would hide that change. The start of each
//! run checks that through this list, which is far shorter than the records.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use boundary_sys::error::StepError;
use boundary_sys::file_clock::Timestamp;

use crate::error::Result;
use crate::files::{Tree, remove_all};
use crate::progress::Progress;

fn file_name(number: usize) -> String {
    format!("{number}.touched")
}

/// Each file comes with the time of the host's file when the two were the same.
pub(super) fn write(layer: &Tree, number: usize, files: &[(&[u8], Timestamp)]) -> Result<()> {
    if files.is_empty() {
        return remove_all(layer, file_name(number), &Progress::default());
    }
    let bytes = postcard::to_stdvec(files)
        .map_err(|error| StepError::because("list the touched files", error))?;
    layer.replace_file(&file_name(number), &bytes)
}

/// Returns whether the host has changed a file of the layer's list.
pub(crate) fn has_stale_copy(layer: &Tree, number: usize, host_folder: &Path) -> Result<bool> {
    let Some(bytes) = layer.read(file_name(number), u32::MAX.into())? else {
        return Ok(false);
    };
    let Some(host) = Tree::open(host_folder)? else {
        return Ok(false);
    };
    let Ok(files) = postcard::from_bytes::<Vec<(&[u8], Timestamp)>>(&bytes) else {
        return Ok(true);
    };
    for (path, changed) in files {
        if host
            .node(OsStr::from_bytes(path))?
            .is_none_or(|node| node.changed != changed)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
