//! Finds the `boundary` program, for everything in the library that spawns it.

use std::io;
use std::path::{Path, PathBuf};
use std::process;

/// Returns `chosen` if the caller has named a program. It searches this process's `PATH`, and not
/// the command's.
pub(super) fn find_program(chosen: Option<&Path>) -> io::Result<PathBuf> {
    if let Some(program) = chosen {
        return Ok(program.into());
    }
    if let Some(program) = std::env::var_os("BOUNDARY_BIN") {
        return Ok(program.into());
    }
    let mut folders = Vec::new();
    if let Ok(own_program) = std::env::current_exe()
        && let Some(folder) = own_program.parent()
    {
        folders.push(folder.to_owned());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A relative folder may lie where a sandboxed command can write, and the program runs outside.
    folders.extend(std::env::split_paths(&path).filter(|folder| folder.is_absolute()));
    for folder in folders {
        let program = folder.join("boundary");
        if program.is_file() {
            return Ok(program);
        }
    }
    Err(io::Error::new(
        io::ErrorKind::NotFound,
        "the `boundary` program is not in PATH; install it, or name it in BOUNDARY_BIN",
    ))
}

/// Spawns the program. The error names it, because the system's own message does not.
pub(super) fn spawn_program(command: &mut process::Command) -> io::Result<process::Child> {
    command.spawn().map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot start {:?}: {error}", command.get_program()),
        )
    })
}
