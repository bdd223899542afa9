//! Finds the real reason that a command could not be run. `exec` says "no such file" of a file that is plainly
//! there when it is the interpreter that is missing.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{StartFailure, Workload};
use crate::text::quote;
use boundary_sys::error::StepError;

const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(super) fn explain(workload: &Workload, program: &CStr, failure: &StepError) -> StartFailure {
    let name = path(program.to_bytes());
    let is_searched = !program.to_bytes().contains(&b'/');
    let (status, reason) = match locate(workload, name, is_searched) {
        None if failure.is(Errno::NOENT) && is_searched => {
            (NOT_FOUND, "no such command in PATH".into())
        }
        None if failure.is(Errno::ACCESS) && is_searched => (
            NOT_FOUND,
            "no such command in the folders of PATH that this user may search".into(),
        ),
        None if failure.is(Errno::NOENT) => (NOT_FOUND, "no such file".into()),
        Some(file) if failure.is(Errno::NOENT) => (NOT_RUNNABLE, missing_interpreter(&file)),
        Some(file) if failure.is(Errno::ACCESS) => (NOT_RUNNABLE, denied(&file)),
        _ => (NOT_RUNNABLE, failure.reason()),
    };
    StartFailure {
        status,
        message: format!("cannot run {}: {reason}", quote(name)),
    }
}

pub(super) fn explain_cwd(workload: &Workload, mut failure: StepError) -> StartFailure {
    failure.step = format!("{} {}", failure.step, quote(working_directory(workload))).into();
    failure.into()
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn working_directory(workload: &Workload) -> &Path {
    path(workload.cwd.as_deref().map_or(b".", CStr::to_bytes))
}

fn locate(workload: &Workload, name: &Path, is_searched: bool) -> Option<PathBuf> {
    let search = if is_searched {
        workload.variable("PATH").unwrap_or(b"/bin:/usr/bin")
    } else {
        b""
    };
    let folders = search
        .split(|&byte| byte == b':')
        .map(|folder| working_directory(workload).join(path(folder)));
    folders
        .map(|folder| folder.join(name))
        .find(|file| !name.as_os_str().is_empty() && file.exists())
}

/// The first bytes of a program, which name its interpreter.
fn head(file: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(4096).read_to_end(&mut head));
    head
}

fn script_interpreter(head: &[u8]) -> Option<&[u8]> {
    let line = head
        .strip_prefix(b"#!")?
        .split(|&byte| byte == b'\n')
        .next()?;
    line.split(|&byte| byte == b' ' || byte == b'\t')
        .find(|word| !word.is_empty())
}

fn missing_interpreter(file: &Path) -> String {
    let head = head(file);
    // Linkers put the loader's path in the first page, as a string of its own.
    let is_loader =
        |text: &&[u8]| text.starts_with(b"/") && text.windows(3).any(|part| part == b"/ld");
    match (
        script_interpreter(&head),
        head.split(|&byte| byte == 0).find(is_loader),
    ) {
        (Some(name), _) if name.ends_with(b"\r") => {
            format!(
                "its interpreter {:?} does not exist; save the script with Unix line endings",
                path(name)
            )
        }
        (Some(name), _) if path(name).exists() => {
            format!("its interpreter {:?} lacks its own loader", path(name))
        }
        (Some(name), _) => format!("its interpreter {:?} does not exist", path(name)),
        (None, Some(loader)) => format!(
            "its interpreter, the dynamic loader {:?}, does not exist",
            path(loader)
        ),
        (None, None) => "its interpreter does not exist".into(),
    }
}

fn denied(file: &Path) -> String {
    let is_executable = |file: &Path| {
        file.metadata()
            .is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
    };
    if file.is_dir() {
        "it is a directory".into()
    } else if !file.is_file() || !is_executable(file) {
        "permission denied: it is not executable (see chmod +x)".into()
    } else if let Some(name) =
        script_interpreter(&head(file)).filter(|name| !is_executable(path(name)))
    {
        format!(
            "permission denied: its interpreter {:?} is not executable",
            path(name)
        )
    } else {
        "permission denied, by its mode or by a file system that is mounted noexec".into()
    }
}
