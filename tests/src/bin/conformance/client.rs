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
    words: String,
    // Files, because a daemon that the client leaves behind would hold a pipe open.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let words = command.get_args().fold(program.clone(), |words, word| {
            format!("{words} {}", word.display())
        });
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let append_to = |file: &NamedTempFile| File::options().append(true).open(file);
        // In a group of its own, a Ctrl-C does not catch it halfway through making something.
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
            words,
            stdout,
            stderr,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits for it to succeed.
    pub fn finish(&mut self, deadline: Deadline) -> Result<()> {
        let status = deadline.wait_for(&format!("`{}`", self.words), || self.status())?;
        ensure!(
            status.success(),
            "`{}` failed ({status}): {}",
            self.words,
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

/// The standard output of a command that must succeed.
pub fn call(command: &mut Command, deadline: Deadline) -> Result<String> {
    let mut client = Client::start(command)?;
    client.finish(deadline)?;
    Ok(client.stdout())
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
