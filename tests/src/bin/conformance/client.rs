//! Runs a platform's command-line client.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::deadline::Deadline;

/// A running command, which is killed when this is dropped.
pub struct Client {
    child: Child,
    command_line: String,
    // The output goes to files, because a daemon that the client leaves behind would hold a pipe
    // open.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Client {
    /// Starts the command with its output captured.
    pub fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let mut command_line = program.clone();
        for argument in command.get_args() {
            command_line += &format!(" {}", argument.display());
        }
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let append_to = |file: &NamedTempFile| File::options().append(true).open(file);
        // The client gets its own process group, so that Ctrl-C cannot stop it halfway through
        // creating something.
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(append_to(&stdout)?)
            .stderr(append_to(&stderr)?);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {program}; is it installed?"))?;
        Ok(Self {
            child,
            command_line,
            stdout,
            stderr,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the exit status if the command has ended, without waiting.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Returns what the command has printed on stdout so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// Returns what the command has printed on stderr so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits for the command to end, and fails unless it succeeded.
    pub fn finish(&mut self, deadline: Deadline) -> Result<()> {
        let status = deadline.wait_for(&format!("`{}`", self.command_line), || self.status())?;
        ensure!(
            status.success(),
            "`{}` failed ({status}): {}",
            self.command_line,
            self.stderr().trim()
        );
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command that must succeed, and returns its stdout.
pub fn call(command: &mut Command, deadline: Deadline) -> Result<String> {
    let mut client = Client::start(command)?;
    client.finish(deadline)?;
    Ok(client.stdout())
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
