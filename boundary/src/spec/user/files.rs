//! Reads `/etc/passwd` and `/etc/group`, which in another root may be anything at all.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

use boundary_image::LayerStack;
use boundary_sys::error::Step;
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::error::{Result, refuse};

const MAX_MEBIBYTES: u64 = 64;

/// Reads an account file of `root`, or else ours. Anything but a regular file has no entries, so
/// numbers work in an empty image.
pub(super) fn read(path: &str, root: Option<&Path>) -> Result<Vec<u8>> {
    let step = || match root {
        Some(root) => format!("read {path} in {root:?} for --user"),
        None => format!("read {path} for --user"),
    };
    read_whole(open_if_regular(path, root).step_with(step)?, step)
}

/// Does the same for an image.
pub(super) fn read_in_image(path: &str, image: &LayerStack) -> Result<Vec<u8>> {
    let step = || format!("read {path} in the image");
    read_whole(image.open_file(path.as_ref()).step_with(step)?, step)
}

fn read_whole(file: Option<File>, step: impl Fn() -> String + Copy) -> Result<Vec<u8>> {
    let Some(file) = file else {
        return Ok(Vec::new());
    };
    let mut text = Vec::with_capacity(8 * 1024);
    let mut file = file.take((MAX_MEBIBYTES << 20) + 1);
    file.read_to_end(&mut text).step_with(step)?;
    if file.limit() == 0 {
        refuse!("cannot {}: it is over {MAX_MEBIBYTES} MiB", step());
    }
    Ok(text)
}

fn open_if_regular(path: &str, root: Option<&Path>) -> io::Result<Option<File>> {
    // The type is checked first, because merely opening a device can set it going.
    let found = match open(path, root, OFlags::PATH) {
        Err(Errno::NOENT) => return Ok(None),
        found => found?,
    };
    if FileType::from_raw_mode(fs::fstat(found)?.st_mode) != FileType::RegularFile {
        return Ok(None);
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(Some(open(path, root, flags)?.into()))
}

/// Opens a path as a process in `root` would, so that no link leads to a file of the host.
fn open(path: &str, root: Option<&Path>, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    /// The kernel asks for another try if anything was renamed or mounted while it followed `..`.
    const RETRIES: usize = 100;

    let flags = flags | OFlags::CLOEXEC;
    let Some(root) = root else {
        return fs::open(path, flags, Mode::empty());
    };
    let root = fs::open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    for _ in 0..RETRIES {
        match fs::openat2(&root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
            Err(Errno::AGAIN) => {}
            result => return result,
        }
    }
    Err(Errno::AGAIN)
}
