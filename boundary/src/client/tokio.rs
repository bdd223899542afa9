//! The handle for tokio. It takes the `tokio` feature, and a runtime with I/O enabled.
//!
//! ```
//! # include!("../../tests/support/find_program.rs");
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! # find_program();
//! let output = boundary::Command::new("echo").arg("hello").output_async().await?;
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok(()) }
//! ```

use std::io;

use boundary_report::Report;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::session::Session;
use super::{Command, Output};

/// A running command.
///
/// Dropping it, as cancelling a task does, stops the whole tree. A thread waits for that, so the runtime does not.
#[non_exhaustive]
pub struct Child {
    /// The command's stdin, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The command's stdout, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The command's stderr, if that is piped.
    pub stderr: Option<ChildStderr>,
    /// A pidfd. It is never read, and only becomes readable when the launcher has exited.
    exit: Receiver,
    session: InBackground,
}

/// Holds its session until it is dropped.
struct InBackground(Option<Session>);

impl Command {
    /// Like [`Command::spawn`].
    pub fn spawn_async(&mut self) -> io::Result<Child> {
        self.start().and_then(Child::new)
    }

    /// Like [`Command::run`].
    pub async fn run_async(&mut self) -> io::Result<Report> {
        self.spawn_async()?.wait().await
    }

    /// Like [`Command::output`].
    pub async fn output_async(&mut self) -> io::Result<Output> {
        self.capture().spawn_async()?.wait_with_output().await
    }
}

impl Child {
    fn new(mut session: Session) -> io::Result<Self> {
        let launcher = &mut session.launcher;
        let (stdin, stdout, stderr) = (
            launcher.stdin.take(),
            launcher.stdout.take(),
            launcher.stderr.take(),
        );
        let exit = pidfd_open(Pid::from_child(&session.launcher), PidfdFlags::empty());
        let session = InBackground(Some(session));
        Ok(Self {
            stdin: stdin.map(ChildStdin::from_std).transpose()?,
            stdout: stdout.map(ChildStdout::from_std).transpose()?,
            stderr: stderr.map(ChildStderr::from_std).transpose()?,
            exit: Receiver::from_owned_fd_unchecked(exit?)?,
            session,
        })
    }

    /// Begins a stop, and returns at once. Repeating it is harmless.
    pub fn stop(&mut self) -> io::Result<()> {
        self.session.get()?.stop()
    }

    /// Closes stdin, and waits until the whole tree is gone. Cancelling this leaves the command running.
    pub async fn wait(&mut self) -> io::Result<Report> {
        self.stdin = None;
        self.report(&[]).await
    }

    /// Closes stdin, reads what is piped to its end, and waits until the whole tree is gone.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = tokio::try_join!(
            read_all(self.stdout.as_mut()),
            read_all(self.stderr.as_mut())
        )?;
        Ok(Output {
            report: self.report(&stderr).await?,
            stdout,
            stderr,
        })
    }

    async fn report(&mut self, stderr: &[u8]) -> io::Result<Report> {
        self.exit.readable().await?;
        let session = self.session.get()?;
        session
            .launcher
            .wait()
            .and_then(|status| session.report(status, stderr))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let pipes = [
            self.stdout.take().map(ChildStdout::into_owned_fd),
            self.stderr.take().map(ChildStderr::into_owned_fd),
        ];
        if let Ok(session) = self.session.get() {
            session
                .abandoned
                .extend(pipes.into_iter().flatten().flatten());
        }
    }
}

impl InBackground {
    fn get(&mut self) -> io::Result<&mut Session> {
        self.0
            .as_mut()
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Drop for InBackground {
    fn drop(&mut self) {
        if let Some(mut session) = self.0.take()
            && session.stop().is_ok()
            && matches!(session.launcher.try_wait(), Ok(None))
        {
            // If there is no thread to be had, the closure is dropped here, and waits here.
            let _ = std::thread::Builder::new().spawn(move || drop(session));
        }
    }
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        stream.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
