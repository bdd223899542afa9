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
    let opened: Vec<File> = layers
        .iter()
        .map(File::open)
        .collect::<Result<_, _>>()
        .step(STEP)?;
    let paths: Vec<_> = opened
        .iter()
        .map(|layer| proc_fd_path(layer).display().to_string())
        .collect();
    let options = CString::new(format!("userxattr,lowerdir={}", paths.join(":"))).step(STEP)?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    mount("overlay", uppermost, "overlay", flags, options.as_c_str()).step(STEP)?;
    Ok(uppermost.clone())
}
