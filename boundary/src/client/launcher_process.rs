//! Manages one launcher process and its files, for both the blocking and the asynchronous handle.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::process::{self, ExitStatus};

use boundary_report::Report;
use boundary_sys::poll::Poll;
use rustix::io::ioctl_fionread;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};
use tempfile::TempDir;

use super::program::spawn_program;

const REPORT_FILE: &str = "report.json";
const STOP_FILE: &str = "stop";
/// An error quotes at most this many bytes from the end of stderr.
const QUOTED_STDERR: usize = 1024;

/// A running `boundary` program. Dropping it stops the tree, and waits until that is gone.
pub(super) struct LauncherProcess {
    pub(super) child: process::Child,
    /// The caller will not read these pipes. They are drained, so that a clean-up handler that
    /// prints does not die of PIPE.
    pub(super) unread_output: Vec<OwnedFd>,
    /// This private folder holds the report and the stop file.
    folder: TempDir,
}

impl LauncherProcess {
    /// Adds the library's own options and the command `argv` to `launcher`, and spawns it.
    pub(super) fn start(mut launcher: process::Command, argv: &[OsString]) -> io::Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("boundary-")
            .permissions(private)
            .tempdir()?;
        launcher.arg(format!("--stop-with-parent={}", process::id()));
        launcher
            .arg("--report")
            .arg(folder.path().join(REPORT_FILE))
            .arg("--stop-file")
            .arg(folder.path().join(STOP_FILE));
        let child = spawn_program(launcher.arg("--").args(argv))?;
        Ok(Self {
            child,
            unread_output: Vec::new(),
            folder,
        })
    }

    /// Begins a stop. It uses the stop file, which unlike a signal cannot come too early, and falls
    /// back on TERM if that file cannot be written.
    pub(super) fn stop(&mut self) -> io::Result<()> {
        if self.child.try_wait()?.is_some() {
            return Ok(());
        }
        if std::fs::write(self.folder.path().join(STOP_FILE), "").is_err() {
            // The PID cannot be reused until the child is reaped, which takes `&mut self`.
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(())
    }

    /// Reads the report of a launcher that has exited. If there is none, the error quotes `stderr`,
    /// which has the reason when the program refused its options.
    pub(super) fn report(&self, status: ExitStatus, stderr: &[u8]) -> io::Result<Report> {
        let Ok(json) = std::fs::read(self.folder.path().join(REPORT_FILE)) else {
            let tail =
                String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(QUOTED_STDERR)..]);
            return Err(io::Error::other(
                format!("boundary left no report ({status}) {}", tail.trim()).trim_end(),
            ));
        };
        Ok(serde_json::from_slice(&json)?)
    }

    /// Passes what arrives on the pipes to `consume`, with the index of the pipe, until the
    /// launcher has exited. It does not wait for the end of a pipe, which a process outside the
    /// tree may hold open.
    pub(super) fn read_until_exit(
        &mut self,
        mut pipes: Vec<Option<OwnedFd>>,
        mut consume: impl FnMut(usize, &[u8]),
    ) -> io::Result<()> {
        if self.child.try_wait()?.is_none() {
            let pidfd = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
            while !read_when_ready(&pidfd, &mut pipes, &mut consume)? {}
        }
        for (index, pipe) in pipes.iter().enumerate() {
            if let Some(pipe) = pipe {
                consume(index, &read_buffered(pipe)?);
            }
        }
        Ok(())
    }
}

impl Drop for LauncherProcess {
    fn drop(&mut self) {
        if self.stop().is_ok() {
            let pipes = self.unread_output.drain(..).map(Some).collect();
            let _ = self.read_until_exit(pipes, |_, _| ());
            let _ = self.child.wait();
        }
    }
}

/// Waits for output or for the launcher's exit, and returns whether it has exited. A pipe that is
/// at its end becomes `None`.
fn read_when_ready(
    pidfd: &OwnedFd,
    pipes: &mut [Option<OwnedFd>],
    consume: &mut impl FnMut(usize, &[u8]),
) -> io::Result<bool> {
    let mut poll = Poll::default();
    for pipe in pipes.iter().flatten() {
        poll.read(pipe);
    }
    let ready = poll.read(pidfd).wait();
    for (index, slot) in pipes.iter_mut().enumerate() {
        if let Some(pipe) = slot
            && ready.has(pipe)
        {
            let bytes = read_buffered(pipe)?;
            if bytes.is_empty() {
                *slot = None;
            }
            consume(index, &bytes);
        }
    }
    Ok(ready.has(pidfd))
}

/// Returns what the pipe holds now, without waiting for more.
pub(super) fn read_buffered(pipe: &impl AsFd) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; ioctl_fionread(pipe)? as usize];
    if !bytes.is_empty() {
        let length = rustix::io::read(pipe, &mut bytes)?;
        bytes.truncate(length);
    }
    Ok(bytes)
}
