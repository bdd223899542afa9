//! Implements the library, a builder that spawns the `boundary` program. It never forks in place,
//! so it is safe among threads.

mod call;
mod child;
mod command;
mod images;
mod launcher_process;
mod live;
mod network;
mod program;
mod state_path;
#[cfg(feature = "tokio")]
pub mod tokio;
mod workspace;

pub use self::child::{Child, Output};
pub use self::command::{Command, MountAccess};
pub use self::images::{Images, ImportOptions};
pub use self::live::{HoldOptions, LiveBoundary};
pub use self::network::Network;
pub use self::workspace::{ApplyError, ApplyOptions, Selection, Workspace};
