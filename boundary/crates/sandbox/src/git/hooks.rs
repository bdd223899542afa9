//! Protects the hooks of a repository, and the other files that its configuration names.

use std::path::Path;

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;

use super::named_paths::NamedPaths;
use super::repository::{HOOK_NAMES, MAX_FILE_SIZE, read_file};
use super::sealing::Sealer;
use super::visibility::is_writable;
use crate::layout::Layout;
use crate::repository_plan::AbsentPath;

/// Protects the files that a configuration includes or runs. Hooks run in the folder `top`.
pub(super) fn protect_named_files(
    sealer: &mut Sealer,
    named: &NamedPaths,
    top: &Path,
) -> Result<(), StepError> {
    for file in &named.included_files {
        sealer.seal_config(top, file)?;
    }
    for hooks in &named.hooks_folders {
        protect_hooks(sealer, top, hooks)?;
        // Husky's hooks only run the scripts of the same name in the folder above them.
        if hooks.ends_with(".husky/_") {
            protect_hooks(sealer, top, &hooks.join(".."))?;
        }
    }
    for monitor in &named.monitors {
        if top.join(monitor).is_file() {
            sealer.seal(top, monitor)?;
        }
    }
    Ok(())
}

pub(super) fn protect_hooks(
    sealer: &mut Sealer,
    start: &Path,
    path: &Path,
) -> Result<(), StepError> {
    let Some(hooks) = sealer.fix_route(start, path)? else {
        return Ok(());
    };
    // Sealing a whole work tree would leave the command nothing to write to.
    if hooks.join(".git").exists() || hooks == start {
        for name in HOOK_NAMES {
            sealer.seal(&hooks, Path::new(name))?;
        }
        return Ok(());
    }
    sealer.seal_real(&hooks);
    if sealer.layout.repositories.lifted.contains(&hooks) {
        return Ok(());
    }
    for entry in std::fs::read_dir(&hooks).into_iter().flatten().flatten() {
        sealer.charge(1)?;
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            sealer.seal(&hooks, Path::new(&entry.file_name()))?;
        }
    }
    Ok(())
}

/// Returns whether `hook` is a copy of the hook `name` in one of the user's templates.
pub(super) fn is_from_template(
    layout: &Layout,
    user: &NamedPaths,
    hook: &Path,
    name: &str,
) -> bool {
    for template in &user.templates {
        if !hook.is_symlink()
            && template.is_absolute()
            && let Ok(original) = template.join("hooks").join(name).canonicalize()
            && !is_writable(layout, &original)
            && let Some(text) = read_file(&original, MAX_FILE_SIZE)
            && read_file(hook, text.len() as u64) == Some(text)
        {
            return true;
        }
    }
    false
}

/// Creates on the host the hooks folders that the layout seals but found missing.
pub(crate) fn create_hooks_folders(layout: &mut Layout) -> Result<(), StepError> {
    let plan = &mut layout.repositories;
    for hooks in std::mem::take(&mut plan.missing_hooks_folders) {
        let Err(error) = std::fs::create_dir(&hooks) else {
            continue;
        };
        match Errno::from_io_error(&error) {
            Some(Errno::EXIST) => {}
            // The command has no more right to create the folder than this process has.
            Some(Errno::ACCESS | Errno::ROFS) => plan.must_stay_absent.push(AbsentPath {
                folder: hooks.with_file_name(""),
                rest: "hooks".into(),
            }),
            _ => return Err(error).step("make the repository's hooks folder"),
        }
    }
    Ok(())
}
