//! Describes the command to be run, and starts it as if its caller had.

mod builtin;
mod command;
mod diagnosis;
mod hooks;
mod identity;
mod own_pid;
mod root_terminals;
mod spawn;
mod start_failure;

pub use self::builtin::Builtin;
pub use self::command::{Group, Workload, value_of};
pub use self::diagnosis::NOT_FOUND;
pub use self::hooks::CommandHooks;
pub use self::identity::Identity;
pub use self::root_terminals::RootTerminals;
pub use self::start_failure::{StartFailure, explain_fork};
