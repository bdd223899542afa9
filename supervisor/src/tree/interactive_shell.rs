//! Recognises an interactive shell, which the stop signal does not end.

use boundary_sys::signal::{Signal, SignalSet};
use procfs::FromRead;
use procfs::process::Status;

use super::proc::ProcessHandle;

/// A shell keeps its own descriptors at or above this one, since the lower ones are its user's.
const FIRST_PRIVATE_DESCRIPTOR: i32 = 10;
/// A process that catches the stop signal may be acting on it, so it also needs a shell's name.
pub(super) const SHELL_NAMES: [&str; 5] = ["sh", "ash", "bash", "dash", "zsh"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InteractiveShell {
    IgnoresSignal,
    /// This shell may be running a trap, or may have a handler that does nothing.
    CatchesSignal,
}

impl InteractiveShell {
    /// Returns how the process treats the stop signal, if it is a shell with job control.
    ///
    /// Such a shell leads a group, ignores TSTP and TTOU, and keeps a private descriptor of its
    /// terminal. The signals alone prove nothing: all that is started in `$(...)` inherits them.
    pub(super) fn recognise(handle: &ProcessHandle, stop_signal: Signal) -> Option<Self> {
        let process = &handle.process;
        if process.group != process.pid {
            return None;
        }
        let status = read_status(handle)?;
        if !contains(status.sigign, Signal::TSTP) || !contains(status.sigign, Signal::TTOU) {
            return None;
        }
        let shell = if contains(status.sigign, stop_signal) {
            Self::IgnoresSignal
        } else if contains(status.sigcgt, stop_signal)
            && SHELL_NAMES.contains(&process.name.as_str())
        {
            Self::CatchesSignal
        } else {
            return None;
        };
        if !may_keep_terminal(handle) {
            return None;
        }
        Some(shell)
    }
}

pub(super) fn contains(mask: u64, signal: Signal) -> bool {
    SignalSet(mask).contains(signal)
}

pub(super) fn read_status(handle: &ProcessHandle) -> Option<Status> {
    Status::from_read(handle.read("status")?.as_bytes()).ok()
}

/// Returns whether the process has a private descriptor of a terminal, or hides its descriptors.
fn may_keep_terminal(handle: &ProcessHandle) -> bool {
    let Some(files) = handle.open_files() else {
        return true;
    };
    files.iter().any(|(descriptor, path)| {
        *descriptor >= FIRST_PRIVATE_DESCRIPTOR
            && (path.ends_with("dev/tty") || path.parent().is_some_and(|it| it.ends_with("pts")))
    })
}
