//! A sandbox for commands, made of mounts, namespaces, Landlock, seccomp and no capabilities.
//!
//! A [`Sandbox`] is applied in four steps, each in a different process:
//!
//! 1. The launcher calls [`Sandbox::plan`], so that bad input is refused before anything starts.
//! 2. The boundary calls [`Sandbox::build`] to make the namespaces and mounts that its commands
//!    share.
//! 3. A command's supervisor calls [`Sandbox::prepare`] to filter that command's descriptors.
//! 4. The command's process calls [`Sandbox::confine`] just before `exec`. The processes above it
//!    keep their privileges, so they can still stop it.
//!
//! For the file system, `plan` and `git` read the host and produce a `layout`, which is plain
//! data. `mount` carries the layout out.

pub mod capabilities;
mod config;
mod credentials;
pub mod denials;
mod error;
mod git;
pub mod helper;
mod landlock;
mod layers;
mod layout;
mod loopback;
mod machine_steps;
mod mount;
mod mount_table;
mod plan;
mod refused_calls;
mod repository_plan;
mod sandbox;
mod seccomp;

pub use self::config::{
    Access, Config, FolderToKeep, ImageRoot, Invocation, KeptLayers, KeptRole, Mount, Namespaces,
    Network, ProtectedFiles, WorkingPaths,
};
pub use self::error::{Error, PathRole};
pub use self::git::add_git_settings;
pub use self::machine_steps::fails_every_sandbox;
pub use self::plan::{git_on_host, host_path_variables, name_pattern};
pub use self::sandbox::Sandbox;
