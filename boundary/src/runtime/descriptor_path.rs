//! Recognises a path that stands for an open descriptor, such as `/dev/stdout` or a link to it.
//!
//! Such a path must not be treated as the file behind it: that may be a pipe or a socket, or a log
//! that holds other output.

use std::os::fd::RawFd;
use std::path::Path;

use boundary_sys::path::MAX_LINKS;
use rustix::fs::{PROC_SUPER_MAGIC, statfs};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    /// The path leads to this descriptor of the caller's.
    Descriptor(RawFd),
    /// The path leads to a link in `/proc`, such as a container's `/proc/1/fd/1`.
    OtherProcess,
    File,
}

impl Destination {
    /// Follows the links in the last part of the path. This can block, as any lookup can.
    pub(crate) fn of(path: &Path) -> Self {
        let mut path = Path::new(".").join(path);
        for _ in 0..MAX_LINKS {
            if let Some(number) = descriptor_named_by(&path) {
                return Self::Descriptor(number);
            }
            let Ok(target) = path.read_link() else { break };
            path.pop();
            if statfs(&path).is_ok_and(|folder| folder.f_type == PROC_SUPER_MAGIC) {
                return Self::OtherProcess;
            }
            path.push(target);
        }
        Self::File
    }
}

/// Returns the descriptor that the path names outright. This looks nothing up, so it cannot block.
pub(super) fn descriptor_named_by(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        path => {
            let number = path
                .strip_prefix("/dev/fd/")
                .or_else(|| path.strip_prefix("/proc/self/fd/"))?;
            number.parse().ok()
        }
    }
}
