//! Runs `boundary workspace` or `boundary image` once, and reads its answer.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::{self, Output, Stdio};

use serde::de::DeserializeOwned;

use super::program::{find_program, spawn_program};

/// A command line of either subcommand.
pub(super) struct Call {
    command: process::Command,
    /// These go after `--`, so that one that starts with `-` is not taken for a flag.
    operands: Vec<OsString>,
}

impl Call {
    pub(super) fn new(
        runtime: Option<&Path>,
        subcommand: &str,
        operation: &str,
    ) -> io::Result<Self> {
        let program = anchored(find_program(runtime)?.as_os_str())?;
        let mut command = process::Command::new(program);
        command
            .args([subcommand, operation])
            // From here the program reads a relative path as a `Summary` writes it.
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(Self {
            command,
            operands: Vec::new(),
        })
    }

    pub(super) fn flag(mut self, flag: &str, is_set: bool) -> Self {
        if is_set {
            self.command.arg(flag);
        }
        self
    }

    pub(super) fn option(mut self, flag: &str, value: Option<&str>) -> Self {
        self.command
            .args(value.map(|value| format!("{flag}={value}")));
        self
    }

    pub(super) fn operand(mut self, operand: impl AsRef<OsStr>) -> Self {
        self.operands.push(operand.as_ref().into());
        self
    }

    pub(super) fn run(self) -> io::Result<()> {
        self.stdout()?;
        Ok(())
    }

    pub(super) fn json<T: DeserializeOwned>(self) -> io::Result<T> {
        let stdout = self.flag("--json", true).stdout()?;
        Ok(serde_json::from_slice(&stdout)?)
    }

    pub(super) fn stdout(self) -> io::Result<Vec<u8>> {
        let output = self.output()?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        Ok(output.stdout)
    }

    /// Runs the program, and leaves it to the caller to judge the exit status.
    pub(super) fn output(mut self) -> io::Result<Output> {
        self.command.arg("--").args(&self.operands);
        spawn_program(&mut self.command)?.wait_with_output()
    }
}

/// Returns the reason that a failed program gave.
pub(super) fn failure(output: &Output) -> io::Error {
    let stderr = String::from_utf8_lossy(&output.stderr);
    // Any later paragraphs explain the command line, which the caller did not write.
    let reason = stderr.trim().split("\n\n").next().unwrap_or_default();
    if reason.is_empty() {
        return io::Error::other(format!("boundary failed ({})", output.status));
    }
    io::Error::other(reason.strip_prefix("boundary: ").unwrap_or(reason))
}

/// Makes a path absolute, so that it means the same in any directory. A word without a slash is a
/// name to look up, and stays as it is.
pub(super) fn anchored(name: &OsStr) -> io::Result<OsString> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Ok(std::path::absolute(name)?.into());
    }
    Ok(name.into())
}
