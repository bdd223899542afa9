//! The blocking handle.

use std::io::{self, Read};
use std::process::{ChildStderr, ChildStdin, ChildStdout};

use boundary_report::Report;

use super::session::Session;

/// A running command.
///
/// Dropping it stops the whole tree, and waits until that is gone: at most for the grace period and the wait after KILL.
#[non_exhaustive]
pub struct Child {
    /// The command's stdin, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The command's stdout, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The command's stderr, if that is piped.
    pub stderr: Option<ChildStderr>,
    session: Session,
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
    pub(super) fn new(mut session: Session) -> Self {
        let launcher = &mut session.launcher;
        Self {
            stdin: launcher.stdin.take(),
            stdout: launcher.stdout.take(),
            stderr: launcher.stderr.take(),
            session,
        }
    }

    /// Begins a stop, and returns at once. Repeating it is harmless.
    pub fn stop(&mut self) -> io::Result<()> {
        self.session.stop()
    }

    /// Closes stdin, and waits until the whole tree is gone.
    pub fn wait(&mut self) -> io::Result<Report> {
        self.stdin = None;
        self.session
            .launcher
            .wait()
            .and_then(|status| self.session.report(status, &[]))
    }

    /// The report, if the whole tree is gone.
    pub fn try_wait(&mut self) -> io::Result<Option<Report>> {
        self.session
            .launcher
            .try_wait()?
            .map(|status| self.session.report(status, &[]))
            .transpose()
    }

    /// Closes stdin, reads what is piped to its end, and waits until the whole tree is gone.
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = std::thread::scope(|scope| {
            let stderr =
                std::thread::Builder::new().spawn_scoped(scope, || read_all(self.stderr.take()))?;
            let stdout = read_all(self.stdout.take())?;
            io::Result::Ok((
                stdout,
                stderr
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            ))
        })?;
        let status = self.session.launcher.wait()?;
        Ok(Output {
            report: self.session.report(status, &stderr)?,
            stdout,
            stderr,
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.session.abandoned.extend(
            [
                self.stdout.take().map(Into::into),
                self.stderr.take().map(Into::into),
            ]
            .into_iter()
            .flatten(),
        );
    }
}

fn read_all(stream: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream
        .map(|mut stream| stream.read_to_end(&mut bytes))
        .transpose()
        .map(|_| bytes)
}
