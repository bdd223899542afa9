//! The controlling terminal, and the two process groups that take turns in its foreground.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_sys::process::group_of;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{Pid, test_kill_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

/// All that is needed to give the terminal back, by the launcher or by a helper in its place.
pub(super) struct Tty {
    fd: OwnedFd,
    /// The launcher's group has no number if it lies outside the launcher's PID namespace.
    pub(super) own_group: Option<Pid>,
    /// This is known once the command has come to the start gate.
    pub(super) command_group: Option<Pid>,
    /// The terminal had these modes when it was first lent.
    saved_modes: Option<Termios>,
}

impl Tty {
    /// Opens the controlling terminal, if there is one.
    pub(super) fn open() -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Some(Self {
            fd: fs::open(c"/dev/tty", flags, Mode::empty()).ok()?,
            own_group: group_of(None),
            command_group: None,
            saved_modes: None,
        })
    }

    pub(super) fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(&self.fd).ok()
    }

    /// Returns whether the launcher's group is in the foreground.
    pub(super) fn is_ours(&self) -> bool {
        match self.own_group {
            Some(_) => self.foreground() == self.own_group,
            // With TTIN blocked, even an empty read is refused in the background.
            None => io::read(&self.fd, &mut [0; 0]) != Err(Errno::IO),
        }
    }

    /// Returns whether the foreground is the command's group, or one that has died with it.
    pub(super) fn is_with_command_or_dead_group(&self) -> bool {
        let Some(group) = self.foreground() else {
            return false;
        };
        if Some(group) == self.command_group {
            return true;
        }
        // Group 1 cannot be tested, because -1 means every process to `kill`.
        !group.is_init() && test_kill_process_group(group) == Err(Errno::SRCH)
    }

    pub(super) fn is_hung_up(&self) -> bool {
        matches!(tcgetpgrp(&self.fd), Err(Errno::IO | Errno::NOTTY))
    }

    /// Puts a group in the foreground, and returns whether that worked.
    pub(super) fn give_to(&self, group: Pid) -> bool {
        tcsetpgrp(&self.fd, group).is_ok()
    }

    pub(super) fn take_back(&self) {
        if let Some(group) = self.own_group {
            self.give_to(group);
        }
    }

    pub(super) fn save_modes_once(&mut self) {
        if self.saved_modes.is_none() {
            self.saved_modes = tcgetattr(&self.fd).ok();
        }
    }

    pub(super) fn has_saved_modes(&self) -> bool {
        self.saved_modes.is_some()
    }

    pub(super) fn restore_modes(&self) {
        if let Some(modes) = &self.saved_modes {
            let _ = tcsetattr(&self.fd, OptionalActions::Now, modes);
        }
    }
}

impl AsFd for Tty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
