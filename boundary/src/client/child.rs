//! Defines the blocking handle on a running command.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{ChildStderr, ChildStdin, ChildStdout};

use boundary_report::Report;

use super::launcher_process::LauncherProcess;

/// A running command.
///
/// Dropping it stops the whole tree, and waits until that is gone: at most for the grace period and
/// the wait after KILL.
#[non_exhaustive]
pub struct Child {
    /// The command's stdin, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The command's stdout, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The command's stderr, if that is piped.
    pub stderr: Option<ChildStderr>,
    launcher: LauncherProcess,
}

/// A finished command, with all that it wrote, even if it was stopped.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub report: Report,
    /// What it wrote to stdout.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr, followed by any error of `boundary`'s.
    pub stderr: Vec<u8>,
}

impl Child {
    pub(super) fn new(mut launcher: LauncherProcess) -> Self {
        Self {
            stdin: launcher.child.stdin.take(),
            stdout: launcher.child.stdout.take(),
            stderr: launcher.child.stderr.take(),
            launcher,
        }
    }

    /// Begins a stop, and returns at once. Repeating it is harmless.
    pub fn stop(&mut self) -> io::Result<()> {
        self.launcher.stop()
    }

    /// Closes stdin, and waits until the whole tree is gone.
    pub fn wait(&mut self) -> io::Result<Report> {
        self.stdin = None;
        let status = self.launcher.child.wait()?;
        self.launcher.report(status, &[])
    }

    /// Returns the report, if the whole tree is gone.
    pub fn try_wait(&mut self) -> io::Result<Option<Report>> {
        let Some(status) = self.launcher.child.try_wait()? else {
            return Ok(None);
        };
        self.launcher.report(status, &[]).map(Some)
    }

    /// Closes stdin, reads what is piped, and waits until the whole tree is gone.
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let pipes = vec![
            self.stdout.take().map(OwnedFd::from),
            self.stderr.take().map(OwnedFd::from),
        ];
        let mut output = [Vec::new(), Vec::new()];
        self.launcher
            .read_until_exit(pipes, |index, bytes| output[index].extend_from_slice(bytes))?;
        let [stdout, stderr] = output;
        let status = self.launcher.child.wait()?;
        Ok(Output {
            report: self.launcher.report(status, &stderr)?,
            stdout,
            stderr,
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(stdout) = self.stdout.take() {
            self.launcher.unread_output.push(stdout.into());
        }
        if let Some(stderr) = self.stderr.take() {
            self.launcher.unread_output.push(stderr.into());
        }
    }
}
