//! Restores the modes of the caller's terminal when whoever changed them could not.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_report::Cause;
use boundary_supervisor::descriptors::Descriptors;
use boundary_sys::process::group_of;
use boundary_sys::signal::{self, Signal};
use rustix::termios::{
    LocalModes, OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcsetattr,
};

/// The modes that a terminal had before the command started.
pub(crate) struct TerminalModesGuard {
    terminal: OwnedFd,
    saved_modes: Termios,
    changed_by: ChangedBy,
}

/// The party that may change the modes.
#[derive(Clone, Copy)]
enum ChangedBy {
    /// Under `--tty` the supervisor makes the terminal raw, and undoes that unless it is lost.
    Supervisor,
    /// The command of an `exec` uses the terminal directly.
    Command,
    /// The command's output goes elsewhere, perhaps to a pager. A pager's raw mode is not ours to
    /// undo or to bring back.
    CommandOrPager,
}

impl TerminalModesGuard {
    /// Saves the modes for a run with `--tty`.
    ///
    /// A background job waits here for the foreground, as it would to make the terminal raw itself.
    pub(crate) fn for_supervisor(descriptors: &Descriptors) -> Option<Self> {
        let terminal = descriptors.get(0)?;
        while is_in_background(terminal) {
            let was_suspended = signal::suspend(Signal::TTOU, true);
            if !was_suspended {
                break;
            }
        }
        Self::new(terminal, ChangedBy::Supervisor)
    }

    /// Saves the modes for an `exec`, unless it is in the background, where they are not its own.
    pub(crate) fn for_command(descriptors: &Descriptors) -> Option<Self> {
        let terminal = (0..=2)
            .filter_map(|number| descriptors.get(number))
            .find(|fd| isatty(fd))?;
        let changed_by = if descriptors.get(1).is_some_and(isatty) {
            ChangedBy::Command
        } else {
            ChangedBy::CommandOrPager
        };
        let guard = Self::new(terminal, changed_by)?;
        if is_in_background(terminal) {
            return None;
        }
        Some(guard)
    }

    fn new(terminal: BorrowedFd<'_>, changed_by: ChangedBy) -> Option<Self> {
        Some(Self {
            saved_modes: tcgetattr(terminal).ok()?,
            terminal: terminal.try_clone_to_owned().ok()?,
            changed_by,
        })
    }

    /// Restores the saved modes if the run ended in a way that may have left them changed.
    pub(crate) fn restore(&self, cause: Cause, was_cut_short: bool) {
        let is_due = match self.changed_by {
            ChangedBy::Supervisor => cause == Cause::SupervisorLost,
            _ if !was_cut_short || is_in_background(self.terminal.as_fd()) => false,
            ChangedBy::Command => true,
            ChangedBy::CommandOrPager => {
                edits_lines(&self.saved_modes)
                    && tcgetattr(&self.terminal).is_ok_and(|modes| edits_lines(&modes))
            }
        };
        if is_due {
            let _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.saved_modes);
        }
    }
}

fn edits_lines(modes: &Termios) -> bool {
    modes.local_modes.contains(LocalModes::ICANON)
}

fn is_in_background(terminal: BorrowedFd<'_>) -> bool {
    tcgetpgrp(terminal).is_ok_and(|foreground| Some(foreground) != group_of(None))
}
