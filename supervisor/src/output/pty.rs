//! Gives the command a pseudo-terminal, and types the caller's input on it.

use std::os::fd::{AsFd, OwnedFd};

use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::fs::{self, OFlags};
use rustix::io::{self, Errno, fcntl_dupfd_cloexec};
use rustix::pty::{ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios, Winsize};

use super::end_of_input::{EndOfInput, PTY_FLAGS};
use crate::descriptors::Descriptors;
use crate::message::TerminalSize;
use crate::writer::reopen_nonblocking;

/// A terminal holds this many bytes of input.
const TERMINAL_BUFFER_SIZE: usize = 4096;

const DEFAULT_SIZE: Winsize = Winsize {
    ws_row: 24,
    ws_col: 80,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

pub(super) struct Pty {
    master: OwnedFd,
    input: CallerInput,
    /// These bytes are waiting to be typed.
    pending: Vec<u8>,
    /// Our terminal follows the size of this one.
    caller_terminal: Option<OwnedFd>,
    /// The modes to restore, if we have made the caller's terminal raw.
    caller_modes: Option<Termios>,
}

enum CallerInput {
    Open(OwnedFd),
    /// The input has ended, and the command is being told so.
    Ended(EndOfInput),
    /// Nothing more is typed.
    Closed,
}

impl Pty {
    /// Opens a terminal and makes it the command's descriptors 0 to 2. It also returns the
    /// descriptor that yields the command's output, and the caller's stdout.
    pub(super) fn open(
        descriptors: &mut Descriptors,
    ) -> io::Result<(Self, OwnedFd, Option<OwnedFd>)> {
        let master = openpt(PTY_FLAGS)?;
        unlockpt(&master)?;
        fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let slave = ioctl_tiocgptpeer(&master, PTY_FLAGS)?;
        let caller_terminal = copy_first_terminal(descriptors)?;
        let stdin = descriptors.insert(0, fcntl_dupfd_cloexec(&slave, 3)?);
        let stdout = descriptors.insert(1, fcntl_dupfd_cloexec(&slave, 3)?);
        descriptors.insert(2, slave);
        let output = fcntl_dupfd_cloexec(&master, 3)?;

        // No step may fail once the caller's terminal is raw, because only `Self` restores it.
        let mut pending = Vec::new();
        let (caller_modes, input) = match stdin {
            Some(stdin) => {
                let stdin = reopen_nonblocking(stdin.as_fd(), OFlags::RDONLY).unwrap_or(stdin);
                let modes = take_over_modes(&stdin, &master, &mut pending)?;
                (modes, CallerInput::Open(stdin))
            }
            None => (None, CallerInput::Ended(EndOfInput::new())),
        };
        let pty = Self {
            master,
            input,
            pending,
            caller_terminal,
            caller_modes,
        };
        pty.resize();
        Ok((pty, output, stdout))
    }

    pub(super) fn resize(&self) {
        let mut size = DEFAULT_SIZE;
        if let Some(terminal) = &self.caller_terminal
            && let Ok(caller_size) = termios::tcgetwinsize(terminal)
            && caller_size.ws_col > 0
        {
            size = caller_size;
        }
        let _ = termios::tcsetwinsize(&self.master, size);
    }

    pub(super) fn set_size(&self, size: TerminalSize) {
        let size = Winsize {
            ws_row: size.rows,
            ws_col: size.columns,
            ..DEFAULT_SIZE
        };
        let _ = termios::tcsetwinsize(&self.master, size);
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if !self.pending.is_empty() {
            poll.watch(&self.master, PollFlags::OUT);
            return;
        }
        match &self.input {
            CallerInput::Open(input) => poll.read(input),
            CallerInput::Ended(end) => poll.until(end.wake_at()),
            CallerInput::Closed => poll,
        };
    }

    /// Types what can be typed without waiting.
    pub(super) fn pump(&mut self) {
        if self.pending.is_empty() {
            self.read_input();
        }
        if self.pending.is_empty() {
            return;
        }
        match io::write(&self.master, &self.pending) {
            Ok(written) => {
                self.pending.drain(..written);
            }
            // A full terminal is tried again later, unless the command has closed its end.
            Err(Errno::AGAIN) if !poll::is_ready(&self.master, PollFlags::empty()) => {}
            Err(_) => {
                self.input = CallerInput::Closed;
                self.pending.clear();
            }
        }
    }

    fn read_input(&mut self) {
        match &mut self.input {
            CallerInput::Open(input) if poll::is_ready(input, PollFlags::IN) => {
                let mut bytes = [0; 1024];
                match io::read(input, &mut bytes) {
                    Err(Errno::AGAIN) => {}
                    Ok(0) | Err(_) => self.input = CallerInput::Ended(EndOfInput::new()),
                    Ok(count) => self.pending.extend(&bytes[..count]),
                }
            }
            CallerInput::Ended(end) => self.pending.extend(end.key_to_type(&self.master)),
            CallerInput::Open(_) | CallerInput::Closed => {}
        }
    }

    /// Acts as if the caller's input had ended.
    pub(super) fn end_input(&mut self) {
        if let CallerInput::Open(_) = self.input {
            self.input = CallerInput::Ended(EndOfInput::new());
        }
    }

    /// Stops reading the caller's input, and leaves its terminal as it was.
    pub(super) fn release_caller_terminal(&mut self) {
        self.input = CallerInput::Closed;
        if let Some(terminal) = self.caller_terminal.take()
            && let Some(modes) = self.caller_modes.take()
        {
            let _ = termios::tcsetattr(terminal, OptionalActions::Now, &modes);
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.release_caller_terminal();
    }
}

fn copy_first_terminal(descriptors: &Descriptors) -> io::Result<Option<OwnedFd>> {
    for number in 0..=2 {
        if let Some(fd) = descriptors.get(number)
            && termios::isatty(fd)
        {
            return fcntl_dupfd_cloexec(fd, 3).map(Some);
        }
    }
    Ok(None)
}

/// If `stdin` is a terminal, copies its modes to ours and makes it raw, so that every key goes
/// through. Returns the modes that it had, and adds the lines that were typed ahead to `typed`.
fn take_over_modes(
    stdin: &OwnedFd,
    master: &OwnedFd,
    typed: &mut Vec<u8>,
) -> io::Result<Option<Termios>> {
    let Ok(modes) = termios::tcgetattr(stdin) else {
        return Ok(None);
    };
    termios::tcsetattr(master, OptionalActions::Now, &modes)?;
    if modes.local_modes.contains(LocalModes::ICANON) {
        // From here on Ctrl-D is an ordinary byte. A job in the background is suspended here.
        let mut without_end_key = modes.clone();
        without_end_key.special_codes[SpecialCodeIndex::VEOF] = 0;
        without_end_key.local_modes.remove(LocalModes::ECHO);
        termios::tcsetattr(stdin, OptionalActions::Now, &without_end_key)?;
        read_typed_lines(stdin, modes.special_codes[SpecialCodeIndex::VEOF], typed);
    }
    let mut raw = modes.clone();
    raw.make_raw();
    termios::tcsetattr(stdin, OptionalActions::Now, &raw)?;
    Ok(Some(modes))
}

/// Reads the finished lines of a terminal. Once it is raw, a Ctrl-D among them would read as NUL.
fn read_typed_lines(terminal: &OwnedFd, end_key: u8, typed: &mut Vec<u8>) {
    let mut line = [0; TERMINAL_BUFFER_SIZE];
    while typed.len() < TERMINAL_BUFFER_SIZE
        && poll::is_ready(terminal, PollFlags::IN)
        && !poll::is_ready(terminal, PollFlags::empty())
        && let Ok(count) = io::read(terminal, &mut line)
    {
        typed.extend(&line[..count]);
        if !line[..count].ends_with(b"\n") {
            typed.push(end_key);
        }
    }
}
