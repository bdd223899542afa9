//! Keeps the programs on `PATH` working where they, or what they need, lie in a replaced folder.
//!
//! The search of `PATH` skips a missing folder or a dangling link without a word, and runs the next
//! program of that name. So whatever cannot be shown gets a warning.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::DirEntry;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::installations::{self, is_program};
use super::reveal::{Origin, Revealer, read_start};

/// A folder on `PATH` is checked up to this many entries.
const MAX_ENTRIES: usize = 4096;
/// The kernel reads this much of a `#!` line.
const MAX_INTERPRETER_LINE: usize = 256;
/// The kernel lets a script's interpreter be a script this many times.
const MAX_INTERPRETERS: usize = 4;
/// The links in these never lead out of them, and there are thousands.
const PACKAGE_STORES: [&str; 2] = ["/nix/store", "/gnu/store"];
/// People link their own programs into these. The rest of the system belongs to its packages.
const LOCAL_FOLDERS: [&str; 2] = ["/usr/local", "/opt"];
/// Tools run these in the working directory without their being on `PATH`.
const PROJECT_INTERPRETERS: [&str; 2] = [".venv/bin/python", "venv/bin/python"];

pub(super) fn add_entries(revealer: &mut Revealer) {
    let paths = revealer.paths;
    let mut search_path = Vec::new();
    for folder in std::env::split_paths(paths.command.variable("PATH").unwrap_or_default()) {
        search_path.push(paths.cwd.join(folder));
    }
    // All folders come first, because a link in one often leads into another.
    let mut seen = BTreeSet::new();
    let mut to_check = Vec::new();
    for folder in &search_path {
        if seen.insert(folder)
            && let Some(real) = installations::show_folder(revealer, folder, "PATH")
        {
            to_check.push((folder, real));
        }
    }
    for (folder, real) in to_check {
        check_folder(revealer, folder, &real);
    }
    for name in PROJECT_INTERPRETERS {
        let path = paths.cwd.join(name);
        if path.is_symlink() {
            show_program(revealer, &path);
        }
    }
    if let Some(program) = &paths.command.program {
        check_command(revealer, program, &search_path);
    }
}

/// Follows the links and the `#!` lines of the programs in a folder that shows.
fn check_folder(revealer: &mut Revealer, given: &Path, real: &Path) {
    let is_personal = |path: &Path| revealer.layout.view_of(path).is_some();
    let is_users = is_personal(given) || is_personal(real);
    let is_local = LOCAL_FOLDERS.iter().any(|top| real.starts_with(top));
    if !(is_users || is_local) || PACKAGE_STORES.iter().any(|top| real.starts_with(top)) {
        return;
    }
    // The programs of an installation refer to that installation, and it may have hundreds.
    if real.ends_with("shims") || real.parent().is_some_and(installations::is_installation) {
        show_program(revealer, &real.join("python"));
        return;
    }
    let Ok(entries) = real.read_dir() else {
        return;
    };
    let entries: Vec<DirEntry> = entries.take(MAX_ENTRIES + 1).flatten().collect();
    if entries.len() > MAX_ENTRIES {
        revealer.layout.warn(format!(
            "{real:?} on PATH has more than {MAX_ENTRIES} entries; those that lead into a hidden \
             folder need --read"
        ));
        return;
    }
    for entry in entries {
        let path = entry.path();
        let needs_check = match entry.file_type() {
            Ok(kind) if kind.is_symlink() => path.read_link().is_ok_and(|to| may_lead_astray(&to)),
            Ok(kind) => kind.is_file() && is_users,
            Err(_) => false,
        };
        if needs_check {
            show_program(revealer, &path);
        }
    }
}

/// A link to a neighbour needs no check, since that has its own turn, and nor does one to a package.
fn may_lead_astray(target: &Path) -> bool {
    let is_packaged = target.starts_with("/usr") && !target.starts_with("/usr/local");
    target.iter().count() > 1 && !is_packaged
}

/// Checks the command itself wherever it lies, and says what it will miss.
fn check_command(revealer: &mut Revealer, program: &Path, search_path: &[PathBuf]) {
    let is_searched = !program.as_os_str().as_bytes().contains(&b'/');
    let path = if is_searched {
        let mut candidates = search_path.iter().map(|folder| folder.join(program));
        candidates.find(|candidate| is_program(candidate))
    } else {
        Some(revealer.paths.cwd.join(program))
    };
    let Some(path) = path else {
        return;
    };
    let Some(route) = revealer.route(&path) else {
        return;
    };
    // A path alone is no grant: only what the user put on PATH is shown unasked.
    if !is_searched
        && revealer.is_replaced(&route.end)
        && revealer.may_follow(&route, Origin::Caller)
    {
        revealer.warn("the command", &route.end, &path);
        return;
    }
    let folder = route.end.parent().unwrap_or(&route.end);
    if show_program(revealer, &path)
        && revealer.is_replaced(folder)
        && !revealer.must_stay_hidden(folder)
        && installations::holds_more_than_programs(folder)
    {
        revealer.layout.warn(format!(
            "the sandbox shows {:?} without the files beside it; if it needs them, add --read \
             {folder:?}",
            route.end
        ));
    }
}

/// Shows the program at `path`, its installation and its interpreter. It returns false if it had to
/// warn instead.
pub(super) fn show_program(revealer: &mut Revealer, path: &Path) -> bool {
    let mut wanted = path.to_owned();
    let mut script: Option<PathBuf> = None;
    for _ in 0..=MAX_INTERPRETERS {
        let Some(route) = revealer.route(&wanted) else {
            break;
        };
        if !is_program(&route.end) {
            break;
        }
        let origin = script.as_deref().map_or(Origin::Caller, Origin::File);
        if !revealer.may_follow(&route, origin) {
            let grant = installations::what_to_grant(revealer, &route);
            revealer.warn(&format!("the program {path:?}"), &route.end, &grant);
            return false;
        }
        installations::show_around_program(revealer, &route);
        // The system's own scripts use the system's interpreters.
        if revealer.layout.view_of(&route.end).is_none() && route.end.starts_with("/usr/bin") {
            break;
        }
        let Some(interpreter) = interpreter_of(&route.end) else {
            break;
        };
        wanted = interpreter;
        script = Some(route.end);
    }
    true
}

/// Returns the absolute path on the file's `#!` line.
fn interpreter_of(file: &Path) -> Option<PathBuf> {
    let start = read_start(file, MAX_INTERPRETER_LINE)?;
    let line = start.strip_prefix(b"#!")?.split(|&b| b == b'\n').next()?;
    let mut words = line.split(|&byte| byte == b' ' || byte == b'\t');
    let path = Path::new(OsStr::from_bytes(words.find(|word| !word.is_empty())?));
    path.is_absolute().then(|| path.into())
}
