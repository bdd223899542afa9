//! A command that has started, and how it ended.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::{LIVENESS_LIMIT, TestContext, processes};

/// Unlike a shell's `$?`, this tells `exit 143` from death by TERM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status
            .code()
            .map(Self::Exited)
            .or(status.signal().map(Self::Killed))
            .expect("the process has ended")
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub dumped_core: bool,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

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

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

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

    /// Waits for the end, and checks the guarantee: at that moment every process is reaped and the pipes are closed.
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

    /// Like [`Run::finish`], for a run whose outermost process cannot wait for the others.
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

    /// With `--heartbeat`, this lets a test see that time passed and something did not happen.
    #[track_caller]
    pub fn await_more_stderr_lines(&mut self, more: usize) {
        self.stderr.drain();
        let wanted = self.stderr.text().lines().count() + more;
        self.await_that("more lines on stderr", |run| {
            run.stderr.text().lines().count() >= wanted
        });
    }

    pub fn reaches_eof_within(&mut self, limit: Duration) -> bool {
        self.watch(limit, |run| run.stdout.at_eof() && run.stderr.at_eof())
    }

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
            let pipes = [&self.stdout, &self.stderr]
                .into_iter()
                .filter_map(|it| Some(it.pipe.as_ref()?.as_fd()));
            let sources = pipes.chain(self.status.is_none().then(|| self.pidfd.as_fd()));
            let mut sources: Vec<_> = sources
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            let timeout = left.try_into().expect("a short wait");
            rustix::io::retry_on_intr(|| poll(&mut sources, Some(&timeout)))
                .expect("poll the command");
        }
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

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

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
