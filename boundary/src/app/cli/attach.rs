//! Implements `boundary attach`, which shows a job's output and types on its terminal.

use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};

use boundary_report::Exit;
use boundary_supervisor::message::{Order, TerminalSize};
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::Step;
use boundary_sys::poll::Poll;
use boundary_sys::signal::{Signal, SignalFd};
use rustix::event::PollFlags;
use rustix::io::{self, Errno};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

use super::queries::{JobTarget, no_such_job};
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::state::client;
use crate::state::folder::StateFolder;
use crate::state::follower::Follower;

/// Ctrl-], as in telnet.
const LEAVE_KEY: u8 = 0x1d;
const LEAVING_SIGNALS: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

pub(super) fn attach(target: &JobTarget, caller: &Caller) -> Result<Exit> {
    let (folder, job) = (target.location.open()?, target.job);
    let end = client::watch_end(&folder, Some(job))?;
    let log = Follower::of_job(&folder, job).ok_or_else(|| no_such_job(job))?;
    let job_input = folder.jobs().ok().and_then(|jobs| jobs.open_input(job));
    let mut terminal = None;
    if job_input.is_some() && termios::isatty(stdin()) {
        print_error(format_args!(
            "attached to job {job}; Ctrl-] leaves it running"
        ));
        terminal = RawTerminal::enter(stdin());
    }
    let attachment = Attachment {
        folder: &folder,
        job,
        log,
        job_input: job_input.map(NonBlockingWriter::new),
        typed: Vec::new(),
        is_at_terminal: terminal.is_some(),
        signals: SignalFd::open()?,
    };
    let left_with = attachment.run(end)?;
    drop(terminal);
    if let Some(exit) = left_with {
        return Ok(exit);
    }
    let report = client::wait(&folder, Some(job), caller.signals)?;
    Ok(Exit::Code(
        report.ok_or_else(|| no_such_job(job))?.exit_status,
    ))
}

struct Attachment<'a> {
    folder: &'a StateFolder,
    job: u64,
    log: Follower,
    /// This is `None` if the job has no terminal, or once our own input has ended.
    job_input: Option<NonBlockingWriter>,
    /// The job has yet to take these bytes.
    typed: Vec<u8>,
    is_at_terminal: bool,
    signals: SignalFd,
}

impl Attachment<'_> {
    /// Returns how to exit if the job is left running, and `None` once it has ended.
    fn run(mut self, end: Option<OwnedFd>) -> Result<Option<Exit>> {
        self.pass_on_size();
        let input = stdin();
        loop {
            self.show_output()?;
            let Some(end) = &end else {
                return Ok(None);
            };
            let mut poll = Poll::default();
            self.log.watch(poll.read(end).read(&self.signals));
            match &self.job_input {
                Some(_) if self.typed.is_empty() => _ = poll.read(&input),
                Some(job_input) => _ = poll.watch(job_input, PollFlags::OUT),
                None => {}
            }
            let ready = poll.wait();
            if ready.has(end) {
                return self.show_output().map(|()| None);
            }
            while let Some(received) = self.signals.receive() {
                if received.signal == Signal::WINCH {
                    self.pass_on_size();
                } else if LEAVING_SIGNALS.contains(&received.signal) {
                    return Ok(Some(Exit::Signal(received.signal)));
                }
            }
            let is_leaving = ready.has(&input) && self.read_keys();
            self.type_keys();
            if is_leaving {
                return Ok(Some(Exit::Code(0)));
            }
        }
    }

    fn show_output(&mut self) -> Result<()> {
        let mut stdout = std::io::stdout();
        let written = stdout
            .write_all(&self.log.read_new())
            .and_then(|()| stdout.flush());
        Ok(written.step("write to stdout")?)
    }

    /// Returns whether the key that leaves the job was among them.
    fn read_keys(&mut self) -> bool {
        let mut keys = [0; 4096];
        match io::read(stdin(), &mut keys) {
            Err(Errno::AGAIN) => {}
            Ok(0) | Err(_) => self.job_input = None,
            Ok(count) => self.typed.extend(&keys[..count]),
        }
        let leave_at = self
            .typed
            .iter()
            .position(|&key| key == LEAVE_KEY && self.is_at_terminal);
        self.typed.truncate(leave_at.unwrap_or(usize::MAX));
        leave_at.is_some()
    }

    fn type_keys(&mut self) {
        match self
            .job_input
            .as_ref()
            .map(|job_input| job_input.write(&self.typed))
        {
            Some(Ok(count)) => _ = self.typed.drain(..count),
            Some(Err(Errno::AGAIN)) | None => {}
            Some(Err(_)) => self.job_input = None,
        }
    }

    fn pass_on_size(&self) {
        if let Ok(size) =
            termios::tcgetwinsize(stdin()).or_else(|_| termios::tcgetwinsize(stdout()))
            && size.ws_col > 0
        {
            let size = TerminalSize {
                rows: size.ws_row,
                columns: size.ws_col,
            };
            let _ = client::tell(self.folder, self.job, Order::Resize(size));
        }
    }
}

/// Passes every key on while it exists, and then restores the terminal's modes.
struct RawTerminal(BorrowedFd<'static>, Termios);

impl RawTerminal {
    fn enter(terminal: BorrowedFd<'static>) -> Option<Self> {
        let modes = termios::tcgetattr(terminal).ok()?;
        let mut raw = modes.clone();
        raw.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Now, &raw).ok()?;
        Some(Self(terminal, modes))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(self.0, OptionalActions::Drain, &self.1);
    }
}
