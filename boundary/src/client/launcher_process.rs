//! Manages one launcher process and its files, for both the blocking and the asynchronous handle.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::process::{self, ExitStatus};

use boundary_report::Report;
use boundary_sys::poll::Poll;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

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
        let child = launcher.arg("--").args(argv).spawn().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot start {:?}: {error}", launcher.get_program()),
            )
        })?;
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

    /// Discards the unread output until every pipe is at its end.
    fn drain(&mut self) {
        let mut buffer = [0; 8192];
        while !self.unread_output.is_empty() {
            let mut poll = Poll::default();
            for pipe in &self.unread_output {
                poll.read(pipe);
            }
            let ready = poll.wait();
            self.unread_output.retain(|pipe| {
                if !ready.has(pipe) {
                    return true;
                }
                let is_at_end = rustix::io::read(pipe, &mut buffer) == Ok(0);
                !is_at_end
            });
        }
    }
}

impl Drop for LauncherProcess {
    fn drop(&mut self) {
        if self.stop().is_ok() {
            self.drain();
            let _ = self.child.wait();
        }
    }
}
