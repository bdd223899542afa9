//! Decides when to type Ctrl-D on the command's terminal, once the caller's input has ended.
//!
//! A pipe stays at its end, but Ctrl-D is used up by one read and lost in a change of modes. So it
//! is typed again whenever the command has read everything. The kernel does not announce that, so
//! we check on a schedule.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_sys::poll;
use rustix::event::PollFlags;
use rustix::io;
use rustix::process::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use rustix::termios::{self, LocalModes, QueueSelector, SpecialCodeIndex};

use crate::lifecycle::ScanSchedule;
use crate::tree::Tree;

/// The flags with which either end of a pseudo-terminal is opened.
pub(super) const PTY_FLAGS: OpenptFlags = OpenptFlags::RDWR
    .union(OpenptFlags::NOCTTY)
    .union(OpenptFlags::CLOEXEC);

pub(super) struct EndOfInput {
    checks: ScanSchedule,
    raw_reader: Option<RawReader>,
}

impl EndOfInput {
    pub(super) fn new() -> Self {
        Self {
            checks: ScanSchedule::begin(Instant::now()),
            raw_reader: None,
        }
    }

    pub(super) fn wake_at(&self) -> Instant {
        self.checks.next
    }

    /// Returns the terminal's end-of-file key if it is to be typed now.
    pub(super) fn key_to_type(&mut self, master: &OwnedFd) -> Option<u8> {
        let now = Instant::now();
        if now < self.wake_at() {
            return None;
        }
        self.checks = self.checks.after(now);

        // If we kept the command's end open, we would not see the command close it.
        let slave = ioctl_tiocgptpeer(master, PTY_FLAGS).ok()?;
        let modes = termios::tcgetattr(&slave).ok()?;
        let key = modes.special_codes[SpecialCodeIndex::VEOF];
        let has_unread_input = poll::is_ready(&slave, PollFlags::IN);

        if modes.local_modes.contains(LocalModes::ICANON) {
            let earlier_reader = self.raw_reader.take();
            if !has_unread_input {
                return Some(key);
            }
            // A Ctrl-D that a raw reader has left behind would be data for the next reader.
            if earlier_reader.is_some_and(|reader| reader.keys_typed > 0)
                && io::ioctl_fionread(&slave) == Ok(1)
            {
                let _ = termios::tcflush(&slave, QueueSelector::IFlush);
            }
            return None;
        }

        if has_unread_input {
            return None;
        }
        let group = termios::tcgetpgrp(master).ok();
        let reader = match &mut self.raw_reader {
            Some(reader) if reader.group == group => reader,
            other => other.insert(RawReader::new(group, now)),
        };
        if !reader.is_due(now) {
            return None;
        }
        reader.note_key(now);
        Some(key)
    }
}

/// The foreground process group, while it has the terminal in raw mode.
///
/// Ctrl-D is then a key like any other, which a full-screen program should not get without end. But
/// one is too few: it may meet a change of modes, only end a block, or go to a line editor that
/// then hands over to another.
struct RawReader {
    group: Option<Pid>,
    keys_typed: u32,
    next_at: Instant,
}

impl RawReader {
    const MAX_KEYS: u32 = 8;
    /// The pause between two keys starts at this, and doubles each time.
    const FIRST_PAUSE: Duration = Duration::from_millis(25);
    /// A busy reader may be about to leave raw mode, which would turn the key into data. But it may
    /// also never sleep, so we wait for that no longer than this.
    const BUSY_LIMIT: Duration = Duration::from_millis(500);

    fn new(group: Option<Pid>, now: Instant) -> Self {
        Self {
            group,
            keys_typed: 0,
            next_at: now,
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        if self.keys_typed >= Self::MAX_KEYS || now < self.next_at {
            return false;
        }
        self.next_at + Self::BUSY_LIMIT <= now || self.is_asleep()
    }

    fn note_key(&mut self, now: Instant) {
        self.next_at = now + Self::FIRST_PAUSE * (1 << self.keys_typed);
        self.keys_typed += 1;
    }

    fn is_asleep(&self) -> bool {
        let group = Pid::as_raw(self.group);
        let mut is_asleep = true;
        Tree::own().walk(|member| {
            if member.process.group == group && member.sleep_count().is_none() {
                is_asleep = false;
            }
        });
        is_asleep
    }
}
