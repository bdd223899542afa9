//! Copies the content of one file in the sandbox, with no archive around it.

use std::fs::File;
use std::io;
use std::path::Path;

use boundary_sys::error::{Step, StepError};
use rustix::fs::{CWD, FileType, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::opening::{HARMLESS, copyable_type, ensure_folder, open_at};

pub(super) fn read(path: &Path, mut stream: File) -> Result<(), StepError> {
    let step = format!("read {path:?}");
    let mut file = open_regular(path, OFlags::RDONLY, &step)?;
    io::copy(&mut file, &mut stream).step_with(|| step)?;
    Ok(())
}

/// A file that exists keeps its mode, its owner and its other names.
pub(super) fn write(path: &Path, mut stream: File) -> Result<(), StepError> {
    if let Some(folder) = path.parent() {
        ensure_folder(CWD, folder, ResolveFlags::empty())
            .step_with(|| format!("create the folder {folder:?}"))?;
    }
    let step = format!("write {path:?}");
    let mut file = open_regular(path, OFlags::WRONLY | OFlags::CREATE, &step)?;
    file.set_len(0).step_with(|| step.clone())?;
    io::copy(&mut stream, &mut file).step_with(|| step)?;
    Ok(())
}

fn open_regular(path: &Path, flags: OFlags, step: &str) -> Result<File, StepError> {
    let file = open_at(CWD, path, flags | HARMLESS, ResolveFlags::empty())
        .step_with(|| step.to_owned())?;
    if copyable_type(&file, step)? == FileType::Directory {
        return Err(StepError::new(step.to_owned(), Errno::ISDIR));
    }
    Ok(file)
}
