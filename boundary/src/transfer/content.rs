//! Copies the content of one file, with no archive around it.

use std::fs::File;
use std::io;
use std::path::Path;

use boundary_sys::error::{Step, StepError};
use rustix::fs::OFlags;

use super::opening::{create_folders, open_regular};

pub(super) fn read(path: &Path, mut stream: File) -> Result<(), StepError> {
    let mut file = open_regular(path, OFlags::RDONLY, "read")?;
    io::copy(&mut file, &mut stream).step_with(|| format!("read {path:?}"))?;
    Ok(())
}

/// A file that exists keeps its mode, its owner and its other names.
pub(super) fn write(path: &Path, mut stream: File) -> Result<(), StepError> {
    create_folders(path.parent().unwrap_or(path))?;
    let step = || format!("write {path:?}");
    let mut file = open_regular(path, OFlags::WRONLY | OFlags::CREATE, "write")?;
    file.set_len(0).step_with(step)?;
    io::copy(&mut stream, &mut file).step_with(step)?;
    Ok(())
}
