//! Implements `boundary attach`, which shows a job's output and types on its terminal.

use std::os::fd::BorrowedFd;

use boundary_report::Exit;
use boundary_supervisor::message::{Order, TerminalSize};
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::{Poll, Ready};
use boundary_sys::signal::{Signal, SignalFd, SignalSet};
use rustix::event::PollFlags;
use rustix::io::{self, Errno};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

use super::queries::{JobTarget, no_log_of, no_such_job};
use crate::app::output::print;
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::state::client::{self, EndWatch};
use crate::state::folder::StateFolder;
use crate::state::follower::Follower;

/// Ctrl-], as in telnet.
const LEAVE_KEY: u8 = 0x1d;

pub(super) fn attach(target: &JobTarget, caller: &Caller) -> Result<Exit> {
    let (folder, job) = (target.location.open()?, target.job);
    let end = EndWatch::begin(&folder, Some(job))?;
    let mut log = Follower::of_job(&folder, job).ok_or_else(|| no_log_of(job))?;
    let mut unshown = Vec::new();
    if let Some(end) = end {
        let attachment = Attachment::begin(&folder, job, &mut log, &mut unshown)?;
        if let Some(exit) = attachment.run(end)? {
            return Ok(exit);
        }
    }
    unshown.extend(log.read_new());
    print(unshown, caller)?;
    let report = client::wait(&folder, Some(job), caller.signals)?;
    let report = report.ok_or_else(|| no_such_job(job))?;
    Ok(Exit::Code(report.exit_status))
}

/// No write waits here, so a reader or a job that is stuck cannot keep the user from leaving.
struct Attachment<'a> {
    folder: &'a StateFolder,
    job: u64,
    log: &'a mut Follower,
    output: NonBlockingWriter,
    /// Our stdout has yet to take these bytes of the log.
    unshown: &'a mut Vec<u8>,
    /// This is `None` if the job has no terminal, or once our own input has ended.
    job_input: Option<NonBlockingWriter>,
    /// The job has yet to take these bytes.
    typed: Vec<u8>,
    terminal: Option<RawTerminal>,
    signals: SignalFd,
}

impl<'a> Attachment<'a> {
    fn begin(
        folder: &'a StateFolder,
        job: u64,
        log: &'a mut Follower,
        unshown: &'a mut Vec<u8>,
    ) -> Result<Self> {
        log.subscribe();
        let output = stdout().try_clone_to_owned().step("copy stdout")?;
        let job_input = folder.jobs().ok().and_then(|jobs| jobs.open_input(job));
        let mut terminal = None;
        if job_input.is_some() && termios::isatty(stdin()) {
            print_error(format_args!(
                "attached to job {job}; Ctrl-] leaves it running"
            ));
            terminal = RawTerminal::enter(stdin());
        }
        Ok(Self {
            folder,
            job,
            log,
            output: NonBlockingWriter::new(output),
            unshown,
            job_input: job_input.map(NonBlockingWriter::new),
            typed: Vec::new(),
            terminal,
            signals: SignalFd::open()?,
        })
    }

    /// Returns how to exit if the job is left running, and `None` once it has ended.
    fn run(mut self, mut end: EndWatch<'_>) -> Result<Option<Exit>> {
        self.pass_on_size();
        loop {
            match self.show_output() {
                Ok(()) | Err(Errno::AGAIN) => {}
                Err(Errno::PIPE) => return Ok(Some(Exit::Signal(Signal::PIPE))),
                Err(errno) => return Err(StepError::new("write to stdout", errno).into()),
            }
            let ready = self.wait(&end);
            if end.has_ended(&ready)? {
                return Ok(None);
            }
            while let Some(received) = self.signals.receive() {
                if received.signal == Signal::WINCH {
                    self.pass_on_size();
                } else if SignalSet::TERMINATING.contains(received.signal) {
                    return Ok(Some(Exit::Signal(received.signal)));
                }
            }
            let is_leaving = ready.has(&stdin()) && self.read_keys();
            self.type_keys();
            if is_leaving {
                return Ok(Some(Exit::Code(0)));
            }
        }
    }

    fn wait(&self, end: &EndWatch<'_>) -> Ready {
        let input = stdin();
        let mut poll = Poll::default();
        poll.read(&self.signals);
        end.watch(&mut poll);
        if self.unshown.is_empty() {
            self.log.watch(&mut poll);
        } else {
            poll.watch(&self.output, PollFlags::OUT);
        }
        if let Some(job_input) = &self.job_input {
            if !self.typed.is_empty() {
                poll.watch(job_input, PollFlags::OUT);
            }
            // A terminal is read even if the job is behind, since the next key may be the one to leave.
            if self.typed.is_empty() || self.terminal.is_some() {
                poll.read(&input);
            }
        }
        poll.wait()
    }

    fn show_output(&mut self) -> io::Result<()> {
        if self.unshown.is_empty() {
            *self.unshown = self.log.read_new();
        }
        if !self.unshown.is_empty() {
            let count = self.output.write(self.unshown)?;
            self.unshown.drain(..count);
        }
        Ok(())
    }

    /// Returns whether the key that leaves the job was among them.
    fn read_keys(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let keys = match io::read(stdin(), &mut buffer) {
            Err(Errno::AGAIN) => return false,
            Ok(0) | Err(_) => {
                self.job_input = None;
                return false;
            }
            Ok(count) => &buffer[..count],
        };
        for &key in keys {
            if key == LEAVE_KEY && self.terminal.is_some() {
                return true;
            }
            self.typed.push(key);
        }
        false
    }

    fn type_keys(&mut self) {
        let Some(job_input) = &self.job_input else {
            return;
        };
        match job_input.write(&self.typed) {
            Ok(count) => _ = self.typed.drain(..count),
            Err(Errno::AGAIN) => {}
            Err(_) => self.job_input = None,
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
        let _ = termios::tcsetattr(self.0, OptionalActions::Now, &self.1);
    }
}
