//! Disarms the files that a command created where no mount could prevent it.
//!
//! A git file that is missing at the start cannot be made read-only. So once the tree is gone, each
//! such path is checked.

use std::fs;
use std::path::Path;

use boundary_supervisor::writer::print_error;

/// Renames the file at `path`, if there is one, so that git ignores it, and tells the user.
pub(crate) fn quarantine(path: &Path) {
    if path.symlink_metadata().is_err() {
        return;
    }
    let outcome = rename_or_remove(path);
    print_error(format_args!(
        "{path:?} appeared, and could make git run code; {outcome}"
    ));
}

/// Returns what became of the file, in words for the user.
fn rename_or_remove(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    let new_path = path.with_file_name(format!("untrusted-{}", name.display()));
    if fs::rename(path, &new_path).is_ok() {
        return format!("it is now {new_path:?}");
    }
    // The command may have taken the new name too.
    match fs::remove_file(path) {
        Ok(()) => "it has been removed".into(),
        Err(error) => format!("remove it ({error})"),
    }
}
