//! Where a named boundary keeps its state.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::process::geteuid;

use crate::error::{Result, refuse};

const NAME_LIMIT: usize = 64;

pub fn name(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=NAME_LIMIT).contains(&text.len())
        && text.bytes().all(is_plain)
        && !text.starts_with(['.', '-'])
    {
        return Ok(text.into());
    }
    Err(format!(
        "use up to {NAME_LIMIT} letters, digits, `.`, `_` and `-`, not starting with `.` or `-`; --state takes a path"
    ))
}

/// The folder that holds this user's named boundaries. It may not exist yet.
pub fn names_folder() -> PathBuf {
    // `su` leaves the other user's variable behind.
    let is_ours = |folder: &PathBuf| {
        folder.is_absolute()
            && folder
                .metadata()
                .is_ok_and(|it| it.uid() == geteuid().as_raw())
    };
    match std::env::var_os("XDG_RUNTIME_DIR")
        .map(PathBuf::from)
        .filter(is_ours)
    {
        Some(runtime) => runtime.join("boundary"),
        None => format!("/tmp/boundary-{}", geteuid().as_raw()).into(),
    }
}

/// The same, checked: anyone can have made a name in `/tmp` before us.
pub fn private_names_folder(create: bool) -> Result<PathBuf> {
    let folder = names_folder();
    if create {
        create_private(&folder)?;
    }
    if fs::symlink_metadata(&folder)
        .is_ok_and(|it| !it.is_dir() || it.uid() != geteuid().as_raw() || it.mode() & 0o022 != 0)
    {
        refuse!(
            "{folder:?} is not a folder of this user's alone; remove it, set XDG_RUNTIME_DIR, or use --state"
        );
    }
    Ok(folder)
}

pub fn create_private(folder: &Path) -> Result<()> {
    Ok(DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .step_with(|| format!("create the state folder {folder:?}"))?)
}
