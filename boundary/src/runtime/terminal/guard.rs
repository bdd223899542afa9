//! Puts the modes of the caller's terminal right, where whoever changed them could not.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_report::Cause;
use boundary_supervisor::descriptors::Descriptors;
use boundary_sys::process::group_of;
use boundary_sys::signal::Signal;
use boundary_sys::signals;
use rustix::termios::{
    LocalModes, OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcsetattr,
};

pub struct TerminalModesGuard {
    terminal: OwnedFd,
    modes: Termios,
    user: User,
}

/// Who may change the modes.
#[derive(Clone, Copy)]
enum User {
    /// Under `--tty` it makes the terminal raw, and undoes that unless it is lost.
    Supervisor,
    /// That of an `exec`.
    Command,
    /// The same with its output led elsewhere, perhaps to a pager, whose raw mode is not ours to undo or bring back.
    CommandOrPager,
}

impl TerminalModesGuard {
    /// A background job waits here to be brought to the foreground, as it would to make the terminal raw itself.
    pub fn for_supervisor(descriptors: &Descriptors) -> Option<Self> {
        let terminal = descriptors.get(0)?;
        while is_in_background(terminal) && signals::suspend(Signal::TTOU, true) {}
        Self::new(terminal, User::Supervisor)
    }

    /// In the background, the modes are another program's.
    pub fn for_command(descriptors: &Descriptors) -> Option<Self> {
        let terminal = (0..=2)
            .filter_map(|number| descriptors.get(number))
            .find(|fd| isatty(fd))?;
        let user = if descriptors.get(1).is_some_and(isatty) {
            User::Command
        } else {
            User::CommandOrPager
        };
        Self::new(terminal, user).filter(|_| !is_in_background(terminal))
    }

    fn new(terminal: BorrowedFd<'_>, user: User) -> Option<Self> {
        Some(Self {
            modes: tcgetattr(terminal).ok()?,
            terminal: terminal.try_clone_to_owned().ok()?,
            user,
        })
    }

    pub fn restore(&self, cause: Cause, was_cut_short: bool) {
        let edits_lines = |modes: &Termios| modes.local_modes.contains(LocalModes::ICANON);
        let is_due = match self.user {
            User::Supervisor => cause == Cause::SupervisorLost,
            _ if !was_cut_short || is_in_background(self.terminal.as_fd()) => false,
            User::Command => true,
            User::CommandOrPager => {
                edits_lines(&self.modes)
                    && tcgetattr(&self.terminal).is_ok_and(|modes| edits_lines(&modes))
            }
        };
        if is_due {
            let _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.modes);
        }
    }
}

fn is_in_background(terminal: BorrowedFd<'_>) -> bool {
    tcgetpgrp(terminal).is_ok_and(|foreground| Some(foreground) != group_of(None))
}
