//! Shows an image's files to this process alone, so that a workspace can be compared with them.

use std::ffi::CString;
use std::fs::File;
use std::path::PathBuf;

use boundary_supervisor::descriptors::proc_fd_path;
use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox::unshare;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::UnshareFlags;

/// Returns a folder in which the files of all these layers show. The process must be root, or be in
/// a user namespace of its own.
pub(crate) fn show_files(layers: &[PathBuf]) -> Result<PathBuf, StepError> {
    const STEP: &str = "mount the workspace's image";
    let [uppermost, lower @ ..] = layers else {
        return Err(StepError::because(STEP, "it has no layer"));
    };
    if lower.is_empty() {
        return Ok(uppermost.clone());
    }
    unshare(UnshareFlags::NEWNS).step(STEP)?;
    mount_change(
        c"/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )
    .step(STEP)?;
    // The layers' own paths would not fit in the options of a mount, so they go by descriptors.
    let (mut opened, mut paths) = (Vec::new(), Vec::new());
    for layer in layers {
        let folder = File::open(layer).step(STEP)?;
        paths.push(proc_fd_path(&folder).display().to_string());
        opened.push(folder);
    }
    let options = CString::new(format!("userxattr,lowerdir={}", paths.join(":"))).step(STEP)?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    mount("overlay", uppermost, "overlay", flags, options.as_c_str()).step(STEP)?;
    Ok(uppermost.clone())
}
