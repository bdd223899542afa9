//! Lets a command commit, but not plant code that git would later run outside the sandbox.

use std::path::{Path, PathBuf};

use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;

use super::layout::{Layout, View};
use crate::error::Result;

/// In a git folder, these say what to run, or where to look for that.
const COMMANDING: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// How deep the names of submodules are followed.
const NESTING_LIMIT: usize = 8;

/// A build in a subfolder needs to read the rest of its repository, even where that lies in a hidden folder.
pub fn show_repository(layout: &mut Layout, cwd: &Path, homes: &[PathBuf]) -> Result<()> {
    let is_new = |view: &View| matches!(view, View::Scratch { .. } | View::Frame);
    let is_too_wide = |folder: &Path| {
        homes.iter().any(|home| home.starts_with(folder))
            || layout
                .entries
                .iter()
                .any(|(path, view)| path == folder && is_new(view))
    };
    let Some(top) = cwd
        .ancestors()
        .take_while(|folder| !is_too_wide(folder))
        .find(|folder| folder.join(".git").exists())
    else {
        return Ok(());
    };
    // One that is itself a grant has been protected as such.
    if layout.view_of(top) == Some(&View::Writable) && !layout.has_entry(top) {
        protect(layout, top)?;
    }
    for folder in [top.into()].into_iter().chain(linked_folder(top)) {
        if layout.view_of(&folder).is_some_and(is_new) {
            layout.add(folder, View::ReadOnly);
        }
    }
    Ok(())
}

/// If this writable folder is the top of a work tree.
pub fn protect(layout: &mut Layout, top: &Path) -> Result<()> {
    let dot_git = top.join(".git");
    if !dot_git.exists() {
        return Ok(());
    }
    if dot_git.is_file() {
        layout.guard(&dot_git, View::Sealed);
        let Some(git_folder) = linked_folder(top) else {
            return Ok(());
        };
        if !layout.has_entry(&git_folder) {
            layout.add(&git_folder, View::Writable);
        }
        return seal(layout, &git_folder, 0);
    }
    layout.pin(&dot_git);
    dot_git
        .canonicalize()
        .ok()
        .filter(|real| real.starts_with(top))
        .map_or(Ok(()), |real| seal(layout, &real, 0))
}

fn seal(layout: &mut Layout, git_folder: &Path, depth: usize) -> Result<()> {
    let is_whole = git_folder.join("config").is_file();
    // Not by `HEAD` alone, which an earlier command may have removed.
    let is_git_folder = is_whole
        || ["commondir", "HEAD"]
            .iter()
            .any(|name| git_folder.join(name).is_file());
    if is_whole && !git_folder.join("hooks").is_symlink() {
        // Only what exists can be sealed. Where we may not make it, neither may the command.
        let made = std::fs::create_dir(git_folder.join("hooks"));
        let is_harmless = |error: &std::io::Error| {
            matches!(
                error.raw_os_error(),
                Some(libc::EEXIST | libc::EACCES | libc::EROFS)
            )
        };
        made.or_else(|error| {
            if is_harmless(&error) {
                Ok(())
            } else {
                Err(error)
            }
        })
        .step("make the repository's hooks folder")?;
    }
    if is_git_folder {
        for path in COMMANDING.map(|name| git_folder.join(name)) {
            match path.symlink_metadata() {
                Err(_) => layout.tripwires.push(path),
                Ok(_) => {
                    layout.guard(&path, View::Sealed);
                    path.canonicalize()
                        .into_iter()
                        .filter(|real| *real != path)
                        .for_each(|real| layout.guard(&real, View::Sealed));
                }
            }
        }
    }
    // A submodule's name may have slashes, so a folder that is no git folder can hold more.
    let nests = if is_git_folder {
        vec![git_folder.join("modules"), git_folder.join("worktrees")]
    } else {
        vec![git_folder.into()]
    };
    let inner = nests
        .iter()
        .filter(|nest| depth < NESTING_LIMIT && !nest.is_symlink())
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    inner
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .try_for_each(|entry| seal(layout, &entry.path(), depth + 1))
}

/// The git folder of a linked work tree or a submodule.
///
/// An earlier command may have written the `.git` file, so it is believed only if the folder points back.
fn linked_folder(top: &Path) -> Option<PathBuf> {
    let read = |file: PathBuf| {
        file.is_file()
            .then(|| std::fs::read_to_string(file).ok())
            .flatten()
    };
    let named = top
        .join(read(top.join(".git"))?.strip_prefix("gitdir:")?.trim())
        .canonicalize()
        .ok()?;
    let leads_to = |path: &str, wanted: &Path| {
        named
            .join(path.trim())
            .canonicalize()
            .is_ok_and(|real| real == wanted)
    };
    if let Some(back) = read(named.join("gitdir")) {
        let common = named
            .parent()
            .filter(|parent| parent.ends_with("worktrees"))?
            .parent()?;
        return (leads_to(&back, &top.join(".git")) && common.join("objects").is_dir())
            .then(|| common.into());
    }
    let config = read(named.join("config"))?;
    let points_back = settings(&config).any(|(section, key, value)| {
        section == "core" && key == "worktree" && leads_to(value, top)
    });
    points_back.then_some(named)
}

/// Section, key and unparsed value of each setting that fits on one line.
pub fn settings(config: &str) -> impl Iterator<Item = (String, String, &str)> {
    let mut section = String::new();
    config.lines().map(str::trim).filter_map(move |mut line| {
        if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            (section, line) = (name.to_ascii_lowercase(), rest);
        }
        let (key, value) = line.split_once('=').filter(|_| !line.ends_with('\\'))?;
        Some((
            section.clone(),
            key.trim().to_ascii_lowercase(),
            value.trim(),
        ))
    })
}

/// Puts out of git's sight a file that the command has planted here, if it has.
pub fn quarantine(planted: &Path) {
    if planted.symlink_metadata().is_err() {
        return;
    }
    let aside = planted.with_file_name(format!(
        "untrusted-{}",
        planted.file_name().unwrap_or_default().display()
    ));
    let fate = match std::fs::rename(planted, &aside) {
        Ok(()) => format!("it is now {aside:?}"),
        // The command may have taken that name too.
        Err(_) => match std::fs::remove_file(planted) {
            Ok(()) => "it has been removed".into(),
            Err(error) => format!("remove it ({error})"),
        },
    };
    print_error(format_args!(
        "{planted:?} appeared, and could make git run code; {fate}"
    ));
}
