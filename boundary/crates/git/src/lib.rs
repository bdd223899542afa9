//! The formats of git's files, for the sandbox and the workspaces. Nothing here touches a file.

pub mod config;
pub mod folder;
pub mod harmless;
pub mod index;
pub mod on_host;
pub mod packed_refs;
