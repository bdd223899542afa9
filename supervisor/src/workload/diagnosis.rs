//! Finds the real reason that a command could not be run.
//!
//! The errno alone misleads. For example, `exec` says "no such file" of a script that exists when
//! it is the interpreter that is missing.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;
use rustix::io::Errno;

use super::command::Workload;
use super::start_failure::StartFailure;
use crate::text::quote;

const NOT_RUNNABLE: u8 = 126;
/// The exit status of a command whose program does not exist.
pub const NOT_FOUND: u8 = 127;
/// The C library searches these folders when `PATH` is not set.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";

pub(super) fn explain_exec(
    workload: &Workload,
    program: &CStr,
    failure: &StepError,
) -> StartFailure {
    let name = as_path(program.to_bytes());
    let uses_path = !program.to_bytes().contains(&b'/');
    let (status, reason) = match locate(workload, name, uses_path) {
        None if failure.is(Errno::NOENT) && uses_path => {
            (NOT_FOUND, "no such command in PATH".into())
        }
        None if failure.is(Errno::ACCESS) && uses_path => (
            NOT_FOUND,
            "no such command in the folders of PATH that this user may search".into(),
        ),
        None if failure.is(Errno::NOENT) => (NOT_FOUND, "no such file".into()),
        Some(file) if failure.is(Errno::NOENT) => (NOT_RUNNABLE, explain_missing(&file)),
        Some(file) if failure.is(Errno::ACCESS) => (NOT_RUNNABLE, explain_denied(&file)),
        _ => (NOT_RUNNABLE, failure.reason()),
    };
    StartFailure {
        status,
        message: format!("cannot run {}: {reason}", quote(name)),
    }
}

/// Adds the folder's name, which the child could not do without allocating.
pub(super) fn explain_chdir(workload: &Workload, mut failure: StepError) -> StartFailure {
    failure.step = format!("{} {}", failure.step, quote(working_directory(workload))).into();
    failure.into()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn working_directory(workload: &Workload) -> &Path {
    match &workload.cwd {
        Some(cwd) => as_path(cwd.to_bytes()),
        None => Path::new("."),
    }
}

/// Finds the file that `exec` tried to run.
fn locate(workload: &Workload, name: &Path, uses_path: bool) -> Option<PathBuf> {
    if name.as_os_str().is_empty() {
        return None;
    }
    // An empty list still has one entry, which stands for the working directory.
    let folders = if uses_path {
        workload.variable("PATH").unwrap_or(DEFAULT_PATH)
    } else {
        b""
    };
    for folder in folders.split(|&byte| byte == b':') {
        let file = working_directory(workload).join(as_path(folder)).join(name);
        if file.exists() {
            return Some(file);
        }
    }
    None
}

/// Reads the first page of a program, which names its interpreter.
fn first_page(file: &Path) -> Vec<u8> {
    let mut page = Vec::new();
    if let Ok(file) = File::open(file) {
        let _ = file.take(4096).read_to_end(&mut page);
    }
    page
}

fn script_interpreter(page: &[u8]) -> Option<&Path> {
    let script = page.strip_prefix(b"#!")?;
    let first_line = script.split(|&byte| byte == b'\n').next()?;
    let mut words = first_line.split(|&byte| byte == b' ' || byte == b'\t');
    words.find(|word| !word.is_empty()).map(as_path)
}

/// Linkers put the dynamic loader's path in the first page, as a string of its own.
fn dynamic_loader(page: &[u8]) -> Option<&Path> {
    for text in page.split(|&byte| byte == 0) {
        if text.starts_with(b"/") && text.windows(3).any(|part| part == b"/ld") {
            return Some(as_path(text));
        }
    }
    None
}

/// Explains "no such file" for a file that exists.
fn explain_missing(file: &Path) -> String {
    let page = first_page(file);
    if let Some(name) = script_interpreter(&page) {
        let problem = if name.as_os_str().as_bytes().ends_with(b"\r") {
            "does not exist; save the script with Unix line endings"
        } else if name.exists() {
            "lacks its own loader"
        } else {
            "does not exist"
        };
        return format!("its interpreter {name:?} {problem}");
    }
    match dynamic_loader(&page) {
        Some(loader) => format!("its interpreter, the dynamic loader {loader:?}, does not exist"),
        None => "its interpreter does not exist".into(),
    }
}

fn explain_denied(file: &Path) -> String {
    if file.is_dir() {
        return "it is a directory".into();
    }
    if !file.is_file() || !is_executable(file) {
        return "permission denied: it is not executable (see chmod +x)".into();
    }
    if let Some(name) = script_interpreter(&first_page(file))
        && !is_executable(name)
    {
        return format!("permission denied: its interpreter {name:?} is not executable");
    }
    "permission denied, by its mode or by a file system that is mounted noexec".into()
}

fn is_executable(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}
