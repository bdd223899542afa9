//! A new terminal for the command, and the caller's input on its way there.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::{self, OFlags};
use rustix::io::{self, Errno, fcntl_dupfd_cloexec};
use rustix::process::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios, Winsize,
};

use crate::descriptors::Descriptors;
use crate::lifecycle::ScanSchedule;
use crate::tree::Tree;
use crate::writer::reopen_nonblocking;
use boundary_sys::poll::{self, Poll};

const DEFAULT_SIZE: Winsize = Winsize {
    ws_row: 24,
    ws_col: 80,
    ws_xpixel: 0,
    ws_ypixel: 0,
};
const OPEN: OpenptFlags = OpenptFlags::RDWR
    .union(OpenptFlags::NOCTTY)
    .union(OpenptFlags::CLOEXEC);

pub struct Pty {
    master: OwnedFd,
    input: Input,
    typed: Vec<u8>,
    /// The caller's terminal, whose size we follow.
    outer: Option<OwnedFd>,
    /// Its modes, if we have made it raw so that every key goes through.
    outer_modes: Option<Termios>,
}

enum Input {
    Open(OwnedFd),
    /// A pipe stays at its end, but Ctrl-D is used up by one read and lost in a change of modes. So it is typed
    /// again whenever the command has read everything, which the kernel does not announce.
    Ended(ScanSchedule, Option<RawReader>),
    Closed,
}

/// In raw mode Ctrl-D is a key like any other, which a full-screen program should not get without end. But one is too
/// few: it may meet a change of modes, only end a block, or go to a line editor that then hands over to another.
#[derive(Clone, Copy)]
struct RawReader {
    group: Option<Pid>,
    ends_typed: u32,
    next_at: Instant,
}

impl RawReader {
    const MOST_ENDS: u32 = 8;
    /// It doubles each time.
    const FIRST_PAUSE: Duration = Duration::from_millis(25);
    /// A busy reader may be about to leave raw mode, which would turn the key into data. But it may also never sleep.
    const PATIENCE: Duration = Duration::from_millis(500);

    /// Returns whether it is to get another now.
    fn take_turn(&mut self, now: Instant) -> bool {
        let is_due = self.ends_typed < Self::MOST_ENDS
            && self.next_at <= now
            && (self.next_at + Self::PATIENCE <= now || self.is_asleep());
        if is_due {
            self.next_at = now + Self::FIRST_PAUSE * (1 << self.ends_typed);
            self.ends_typed += 1;
        }
        is_due
    }

    fn is_asleep(&self) -> bool {
        let (group, mut is_asleep) = (Pid::as_raw(self.group), true);
        Tree::own()
            .walk(|member| is_asleep &= member.process.group != group || member.naps().is_some());
        is_asleep
    }
}

impl Input {
    fn ended() -> Self {
        Self::Ended(ScanSchedule::begin(Instant::now()), None)
    }
}

impl Pty {
    /// Makes it the command's descriptors 0 to 2. Returns its output as well, and the caller's stdout.
    pub fn open(descriptors: &mut Descriptors) -> io::Result<(Self, OwnedFd, Option<OwnedFd>)> {
        let master = openpt(OPEN)?;
        unlockpt(&master)?;
        fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let slave = ioctl_tiocgptpeer(&master, OPEN)?;
        let outer = (0..=2)
            .filter_map(|number| descriptors.get(number))
            .find(|fd| termios::isatty(fd));
        let outer = outer
            .map(|outer| fcntl_dupfd_cloexec(outer, 3))
            .transpose()?;
        let input = descriptors.insert(0, fcntl_dupfd_cloexec(&slave, 3)?);
        let stdout = descriptors.insert(1, fcntl_dupfd_cloexec(&slave, 3)?);
        descriptors.insert(2, slave);

        let output = fcntl_dupfd_cloexec(&master, 3)?;
        let outer_modes = input
            .as_ref()
            .and_then(|input| termios::tcgetattr(input).ok());
        if let (Some(input), Some(modes)) = (&input, &outer_modes) {
            termios::tcsetattr(&master, OptionalActions::Now, modes)?;
            let mut raw = modes.clone();
            raw.make_raw();
            termios::tcsetattr(input, OptionalActions::Now, &raw)?;
        }
        let input =
            input.map(|input| reopen_nonblocking(input.as_fd(), OFlags::RDONLY).unwrap_or(input));
        let input = input.map_or_else(Input::ended, Input::Open);
        let pty = Self {
            master,
            input,
            typed: Vec::new(),
            outer,
            outer_modes,
        };
        pty.resize();
        Ok((pty, output, stdout))
    }

    pub fn resize(&self) {
        let size = self
            .outer
            .as_ref()
            .and_then(|outer| termios::tcgetwinsize(outer).ok());
        let _ = termios::tcsetwinsize(
            &self.master,
            size.filter(|size| size.ws_col > 0).unwrap_or(DEFAULT_SIZE),
        );
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        match &self.input {
            _ if !self.typed.is_empty() => poll.watch(&self.master, PollFlags::OUT),
            Input::Open(input) => poll.read(input),
            Input::Ended(scans, _) => poll.until(scans.next),
            Input::Closed => poll,
        };
    }

    pub fn pump(&mut self) {
        if self.typed.is_empty() {
            self.take_input();
        }
        if !self.typed.is_empty() {
            match io::write(&self.master, &self.typed) {
                Ok(written) => drop(self.typed.drain(..written)),
                Err(Errno::AGAIN) if !poll::is_ready(&self.master, PollFlags::empty()) => {}
                Err(_) => (self.input, self.typed) = (Input::Closed, Vec::new()),
            }
        }
    }

    fn take_input(&mut self) {
        let (mut bytes, now) = ([0; 1024], Instant::now());
        match &mut self.input {
            Input::Open(input) if poll::is_ready(input, PollFlags::IN) => {
                match io::read(input, &mut bytes) {
                    Err(Errno::AGAIN) => {}
                    Ok(0) | Err(_) => self.input = Input::ended(),
                    Ok(count) => self.typed.extend(&bytes[..count]),
                }
            }
            Input::Ended(scans, raw_reader) if scans.next <= now => {
                *scans = scans.after(now);
                self.typed
                    .extend(end_to_type(&self.master, raw_reader, now));
            }
            _ => {}
        }
    }

    /// Stops reading the caller's input, and leaves its terminal as it was.
    pub fn let_go(&mut self) {
        self.input = Input::Closed;
        if let (Some(outer), Some(modes)) = (self.outer.take(), self.outer_modes.take()) {
            let _ = termios::tcsetattr(outer, OptionalActions::Now, &modes);
        }
    }
}

/// Ctrl-D, if the command is due one.
fn end_to_type(master: &OwnedFd, raw_reader: &mut Option<RawReader>, now: Instant) -> Option<u8> {
    // Only for a moment: held, it would hide that the command has closed its end.
    let slave = ioctl_tiocgptpeer(master, OPEN).ok()?;
    let modes = termios::tcgetattr(&slave).ok()?;
    let is_raw = !modes.local_modes.contains(LocalModes::ICANON);
    if poll::is_ready(&slave, PollFlags::IN) {
        // One that a raw reader has left behind would be data for the next reader.
        let is_stale = raw_reader
            .take_if(|_| !is_raw)
            .is_some_and(|reader| reader.ends_typed > 0);
        if is_stale && io::ioctl_fionread(&slave) == Ok(1) {
            let _ = termios::tcflush(&slave, QueueSelector::IFlush);
        }
        return None;
    }
    let group = termios::tcgetpgrp(master).ok();
    raw_reader.take_if(|reader| !is_raw || reader.group != group);
    let is_due = !is_raw
        || raw_reader
            .get_or_insert(RawReader {
                group,
                ends_typed: 0,
                next_at: now,
            })
            .take_turn(now);
    is_due.then(|| modes.special_codes[SpecialCodeIndex::VEOF])
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.let_go();
    }
}
