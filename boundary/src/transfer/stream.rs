//! Holds what the two ends of a stream agree on.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(super) const BUFFER_BYTES: usize = 1 << 20;
/// A tar archive pads each file to a multiple of this.
pub(super) const BLOCK_BYTES: u64 = 512;

/// Returns the name that a copy of this path gets. One that ends in `.` stands for a folder's content.
pub(super) fn top_name(source: &Path) -> Option<&OsStr> {
    let text = source.as_os_str().as_bytes();
    source
        .file_name()
        .filter(|_| !text.ends_with(b"/.") && !text.ends_with(b"/./"))
}
