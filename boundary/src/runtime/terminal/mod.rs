//! Shares the caller's terminal with a command that has a process group of its own.
//!
//! Only one group is in the foreground. The command's group gets it at once if stdin and stdout are
//! both the terminal, and otherwise when it first asks, by being stopped with TTIN or TTOU. So a
//! pager later in the pipeline keeps the keyboard.
//!
//! All of this happens in the launcher, because the caller's group has no number inside a PID
//! namespace.

pub(super) mod gate;
pub(super) mod guard;
mod helpers;
pub(super) mod job_control;
mod sharing;
mod tty;

pub(super) use self::sharing::Terminal;
