//! Watches a started command, captures its output and checks how it ends.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::{LIVENESS_LIMIT, TestContext, processes};

/// How a process ended. Unlike a shell's `$?`, this tells `exit 143` from death by TERM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The process exited with this code.
    Exited(i32),
    /// The process died of this signal.
    Killed(i32),
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) => Self::Exited(code),
            None => Self::Killed(status.signal().expect("the process has ended")),
        }
    }
}

/// The result of a finished run.
#[derive(Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub dumped_core: bool,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

/// A command that has started.
pub struct Run<'ctx> {
    ctx: &'ctx TestContext,
    child: Child,
    pidfd: OwnedFd,
    started: Instant,
    status: Option<ExitStatus>,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl<'ctx> Run<'ctx> {
    pub(crate) fn start(ctx: &'ctx TestContext, spawn: impl FnOnce() -> io::Result<Child>) -> Self {
        let started = Instant::now();
        let mut child = spawn().expect("start the command");
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).expect("open a pidfd");
        let stdout = Capture::new(child.stdout.take().expect("piped").into());
        let stderr = Capture::new(child.stderr.take().expect("piped").into());
        Self {
            ctx,
            child,
            pidfd,
            started,
            status: None,
            stdout,
            stderr,
        }
    }

    /// Returns the PID of the outermost process.
    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// Sends a signal to the outermost process.
    #[track_caller]
    pub fn signal(&self, signal: i32) {
        processes::signal(self.pid(), signal);
    }

    /// Sends TERM, and lets the run [finish](Run::finish).
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal(libc::SIGTERM);
        self.finish()
    }

    /// Waits for the end, and checks the guarantee: at that moment every process is reaped and the
    /// pipes are closed.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let ending = self.await_exit();
        let left = processes::all();
        assert!(
            left.is_empty(),
            "the run ended ({ending:?}) and left {left:?}"
        );
        assert!(
            self.reaches_eof_within(Duration::ZERO),
            "the run ended and its output is still open"
        );
        self.outcome(ending)
    }

    /// Sends KILL, and lets the run [wind down](Run::finish_without_parent).
    #[track_caller]
    pub fn kill(self) -> Outcome {
        self.signal(libc::SIGKILL);
        self.finish_without_parent()
    }

    /// Waits for the end of a run whose outermost process cannot wait for the others. Unlike
    /// [`Run::finish`], this gives the others time to exit, and reaps them.
    #[track_caller]
    pub fn finish_without_parent(mut self) -> Outcome {
        let ending = self.await_exit();
        assert!(
            self.reaches_eof_within(LIVENESS_LIMIT),
            "something still holds the output open"
        );
        processes::await_none();
        self.outcome(ending)
    }

    /// Waits for the outermost process alone.
    #[track_caller]
    pub fn await_exit(&mut self) -> Ending {
        self.await_that("the command to exit", |run| run.status.is_some());
        self.status.expect("it has exited").into()
    }

    /// Reads the output until the condition holds.
    #[track_caller]
    pub fn await_that(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        assert!(
            self.watch(LIVENESS_LIMIT, holds),
            "gave up waiting for {what}"
        );
    }

    /// Waits for more lines on stderr. With `--heartbeat`, this lets a test see that time has
    /// passed without sleeping.
    #[track_caller]
    pub fn await_more_stderr_lines(&mut self, more: usize) {
        self.stderr.drain();
        let wanted = self.stderr.text().lines().count() + more;
        self.await_that("more lines on stderr", |run| {
            run.stderr.text().lines().count() >= wanted
        });
    }

    /// Returns whether both output pipes close within the limit.
    pub fn reaches_eof_within(&mut self, limit: Duration) -> bool {
        self.watch(limit, |run| run.stdout.at_eof() && run.stderr.at_eof())
    }

    /// Reads the output and the exit status until the condition holds or the limit passes, and
    /// returns whether it held.
    fn watch(&mut self, limit: Duration, holds: impl Fn(&Self) -> bool) -> bool {
        let deadline = Instant::now() + limit;
        loop {
            self.status = self.child.try_wait().expect("wait for the command");
            self.stdout.drain();
            self.stderr.drain();
            if holds(self) {
                return true;
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return false;
            };
            self.wait_for_activity(left);
        }
    }

    /// Blocks until there is output, the command exits or the limit passes.
    fn wait_for_activity(&self, limit: Duration) {
        let mut sources = Vec::new();
        for capture in [&self.stdout, &self.stderr] {
            if let Some(pipe) = &capture.pipe {
                sources.push(PollFd::new(pipe, PollFlags::IN));
            }
        }
        // The pidfd stays readable after the exit, which would make the caller spin.
        if self.status.is_none() {
            sources.push(PollFd::new(&self.pidfd, PollFlags::IN));
        }
        let timeout = limit.try_into().expect("a short wait");
        rustix::io::retry_on_intr(|| poll(&mut sources, Some(&timeout))).expect("poll the command");
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        Outcome {
            ending,
            dumped_core: self.status.is_some_and(|status| status.core_dumped()),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            elapsed: self.started.elapsed(),
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.stderr.drain();
        let summary = format!(
            "ending: {:?}\nstderr: {:.2000}",
            self.status.map(Ending::from),
            self.stderr.text()
        );
        self.ctx.transcript.borrow_mut().push_str(&summary);
    }
}

/// One output stream, as far as it has been read.
pub struct Capture {
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(pipe: OwnedFd) -> Self {
        rustix::io::ioctl_fionbio(&pipe, true).expect("make the pipe non-blocking");
        Self {
            pipe: Some(pipe.into()),
            bytes: Vec::new(),
        }
    }

    /// Returns the output that has been read so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Returns whether every writer has closed the pipe and all output has been read.
    pub fn at_eof(&self) -> bool {
        self.pipe.is_none()
    }

    fn drain(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.read_to_end(&mut self.bytes) {
            Ok(_) => self.pipe = None,
            Err(error) => assert_eq!(error.kind(), io::ErrorKind::WouldBlock, "read the output"),
        }
    }
}
