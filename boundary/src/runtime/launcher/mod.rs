//! The launcher is the outermost process, which the caller sees in place of the command.
//!
//! It receives the caller's signals, watches the stop file, bounds the wait for the boundary
//! process, and ends as the command did. [`run()`] forks a new boundary process, and [`exec()`]
//! connects to a live one. Both then enter the loop in `main_loop`. Until then, a
//! [`SetUpWatch`] keeps a stop working.

mod child;
mod context;
mod early_stop;
mod evidence_lock;
mod exec;
mod local_path;
mod main_loop;
mod publish;
mod remote;
mod run;
mod set_up_watch;
mod stop_file;
mod stop_triggers;
mod takeover;

pub(crate) use self::early_stop::Subject;
pub(crate) use self::exec::{ExecOptions, exec};
pub(crate) use self::run::run;
pub(crate) use self::set_up_watch::SetUpWatch;
pub(crate) use self::stop_file::watch_folder;
