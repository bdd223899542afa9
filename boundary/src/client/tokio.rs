//! Defines the handle for tokio. It needs the `tokio` feature, and a runtime with I/O enabled.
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
use std::os::fd::AsFd;

use boundary_report::Report;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::launcher_process::{LauncherProcess, read_buffered};
use super::{Command, Output};

/// A running command.
///
/// Dropping it, as cancelling a task does, stops the whole tree. A thread waits for that, so the
/// runtime does not.
#[non_exhaustive]
pub struct Child {
    /// The command's stdin, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The command's stdout, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The command's stderr, if that is piped.
    pub stderr: Option<ChildStderr>,
    /// This is the launcher's pidfd. It is never read, and becomes readable when the launcher has
    /// exited.
    pidfd: Receiver,
    launcher: BackgroundDrop,
}

/// Moves the wait for a dropped launcher to a thread. The option is `None` only during that drop.
struct BackgroundDrop(Option<LauncherProcess>);

impl Command {
    /// Starts the command as [`Command::spawn`] does, and returns a handle for tokio.
    pub fn spawn_async(&mut self) -> io::Result<Child> {
        self.start().and_then(Child::new)
    }

    /// Runs the command to its end as [`Command::run`] does, without blocking.
    pub async fn run_async(&mut self) -> io::Result<Report> {
        self.spawn_async()?.wait().await
    }

    /// Collects the command's output as [`Command::output`] does, without blocking.
    pub async fn output_async(&mut self) -> io::Result<Output> {
        self.capture_output()
            .spawn_async()?
            .wait_with_output()
            .await
    }
}

impl Child {
    fn new(mut launcher: LauncherProcess) -> io::Result<Self> {
        let stdin = launcher.child.stdin.take();
        let stdout = launcher.child.stdout.take();
        let stderr = launcher.child.stderr.take();
        let pidfd = pidfd_open(Pid::from_child(&launcher.child), PidfdFlags::empty());
        // The launcher is wrapped before any step can fail, so that an error does not block the
        // runtime.
        let launcher = BackgroundDrop(Some(launcher));
        Ok(Self {
            stdin: stdin.map(ChildStdin::from_std).transpose()?,
            stdout: stdout.map(ChildStdout::from_std).transpose()?,
            stderr: stderr.map(ChildStderr::from_std).transpose()?,
            pidfd: Receiver::from_owned_fd_unchecked(pidfd?)?,
            launcher,
        })
    }

    /// Begins a stop, and returns at once. Repeating it is harmless.
    pub fn stop(&mut self) -> io::Result<()> {
        self.launcher.get()?.stop()
    }

    /// Closes stdin, and waits until the whole tree is gone. Cancelling this leaves the command
    /// running.
    pub async fn wait(&mut self) -> io::Result<Report> {
        self.stdin = None;
        self.report(&[]).await
    }

    /// Closes stdin, reads what is piped, and waits until the whole tree is gone.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = tokio::try_join!(
            read_until_exit(self.stdout.as_mut(), &self.pidfd),
            read_until_exit(self.stderr.as_mut(), &self.pidfd)
        )?;
        Ok(Output {
            report: self.report(&stderr).await?,
            stdout,
            stderr,
        })
    }

    async fn report(&mut self, stderr: &[u8]) -> io::Result<Report> {
        self.pidfd.readable().await?;
        let launcher = self.launcher.get()?;
        let status = launcher.child.wait()?;
        launcher.report(status, stderr)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Ok(launcher) = self.launcher.get() else {
            return;
        };
        if let Some(stdout) = self.stdout.take()
            && let Ok(pipe) = stdout.into_owned_fd()
        {
            launcher.unread_output.push(pipe);
        }
        if let Some(stderr) = self.stderr.take()
            && let Ok(pipe) = stderr.into_owned_fd()
        {
            launcher.unread_output.push(pipe);
        }
    }
}

impl BackgroundDrop {
    fn get(&mut self) -> io::Result<&mut LauncherProcess> {
        self.0
            .as_mut()
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Drop for BackgroundDrop {
    fn drop(&mut self) {
        if let Some(mut launcher) = self.0.take()
            && launcher.stop().is_ok()
            && matches!(launcher.child.try_wait(), Ok(None))
        {
            // If no thread can be started, the closure is dropped here, so the wait happens here.
            let _ = std::thread::Builder::new().spawn(move || drop(launcher));
        }
    }
}

/// Reads the pipe until the launcher has exited. It does not wait for the pipe's end, which a
/// process outside the tree may hold open.
async fn read_until_exit(
    pipe: Option<&mut (impl AsyncRead + AsFd + Unpin)>,
    pidfd: &Receiver,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Some(pipe) = pipe else {
        return Ok(bytes);
    };
    loop {
        tokio::select! {
            length = pipe.read_buf(&mut bytes) => {
                if length? == 0 {
                    return Ok(bytes);
                }
            }
            exited = pidfd.readable() => {
                exited?;
                bytes.extend(read_buffered(pipe)?);
                return Ok(bytes);
            }
        }
    }
}
