//! Checks the value of `--name`, and finds the folder in which named boundaries keep their state.

use std::env;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::process::geteuid;

use crate::error::{Result, refuse};

const MAX_NAME_LENGTH: usize = 64;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Parses the name of a boundary. It becomes a file name, and must not look like an option.
pub(crate) fn parse_name(text: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=MAX_NAME_LENGTH).contains(&text.len())
        && text.bytes().all(is_allowed)
        && !text.starts_with(['.', '-'])
    {
        return Ok(text.into());
    }
    Err(format!(
        "use up to {MAX_NAME_LENGTH} letters, digits, `.`, `_` and `-`, not starting with `.` or \
         `-`; --state takes a path"
    ))
}

/// Returns the folder that holds this user's named boundaries. It may not exist yet.
pub(crate) fn names_folder() -> PathBuf {
    let uid = geteuid().as_raw();
    // The owner is checked because `su` leaves the previous user's variable in place.
    if let Some(runtime) = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from)
        && runtime.is_absolute()
        && let Ok(metadata) = runtime.metadata()
        && metadata.uid() == uid
    {
        return runtime.join("boundary");
    }
    format!("/tmp/boundary-{uid}").into()
}

/// Returns [`names_folder`] after checking that no other user controls it, since anyone could have
/// created that path in `/tmp` before us.
pub(crate) fn private_names_folder(create: bool) -> Result<PathBuf> {
    let folder = names_folder();
    if create {
        create_private(&folder)?;
    }
    let Ok(metadata) = fs::symlink_metadata(&folder) else {
        return Ok(folder);
    };
    let is_private = metadata.is_dir()
        && metadata.uid() == geteuid().as_raw()
        && metadata.mode() & WRITABLE_BY_OTHERS == 0;
    if !is_private {
        refuse!(
            "{folder:?} is not a folder of this user's alone; remove it, set XDG_RUNTIME_DIR, or \
             use --state"
        );
    }
    Ok(folder)
}

/// Creates a folder and its missing parents, for our user alone. An existing one is left as it is.
pub(super) fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .step_with(|| format!("create the state folder {folder:?}"))?;
    Ok(())
}
