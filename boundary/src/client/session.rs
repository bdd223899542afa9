//! One launcher process and its files, for the blocking and the asynchronous handle alike.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::process::{self, ExitStatus};

use boundary_report::Report;
use boundary_sys::poll::Poll;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const REPORT: &str = "report.json";
const STOP: &str = "stop";

pub struct Session {
    pub launcher: process::Child,
    /// Output that nobody will read. It is drained, so that a clean-up handler that prints does not die of PIPE.
    pub abandoned: Vec<OwnedFd>,
    folder: TempDir,
}

impl Session {
    /// `launcher` has its options, and `argv` is the command.
    pub fn start(mut launcher: process::Command, argv: &[std::ffi::OsString]) -> io::Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("boundary-")
            .permissions(private)
            .tempdir()?;
        launcher.arg(format!("--stop-with-parent={}", process::id()));
        launcher
            .arg("--report")
            .arg(folder.path().join(REPORT))
            .arg("--stop-file")
            .arg(folder.path().join(STOP));
        let launcher = launcher.arg("--").args(argv).spawn().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot start {:?}: {error}", launcher.get_program()),
            )
        })?;
        Ok(Self {
            launcher,
            abandoned: Vec::new(),
            folder,
        })
    }

    /// By the stop file, which unlike a signal cannot come too early.
    pub fn stop(&mut self) -> io::Result<()> {
        if self.launcher.try_wait()?.is_none()
            && std::fs::write(self.folder.path().join(STOP), "").is_err()
        {
            // Until it is reaped, which takes `&mut self`, the PID can be no other's.
            kill_process(Pid::from_child(&self.launcher), Signal::TERM)?;
        }
        Ok(())
    }

    /// `stderr` is what was captured, which has the reason if the program refused its options.
    pub fn report(&self, status: ExitStatus, stderr: &[u8]) -> io::Result<Report> {
        let Ok(json) = std::fs::read(self.folder.path().join(REPORT)) else {
            let said = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(1024)..]);
            return Err(io::Error::other(
                format!("boundary left no report ({status}) {}", said.trim()).trim_end(),
            ));
        };
        Ok(serde_json::from_slice(&json)?)
    }

    fn drain(&mut self) {
        let mut buffer = [0; 8192];
        while !self.abandoned.is_empty() {
            let mut poll = Poll::default();
            for pipe in &self.abandoned {
                poll.read(pipe);
            }
            let ready = poll.wait();
            self.abandoned
                .retain(|pipe| !ready.has(pipe) || rustix::io::read(pipe, &mut buffer) != Ok(0));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.stop().is_ok() {
            self.drain();
            let _ = self.launcher.wait();
        }
    }
}
