//! The processes that carry out a `Spec`: the launcher and the boundary process.
//!
//! The launcher chooses a containment and forks the boundary process into it. The boundary process,
//! whose code is in `init`, applies the confinement and starts the commands.

pub(crate) mod boundary_fork;
pub(crate) mod boundary_setup;
pub(crate) mod caller;
pub(crate) mod confinement;
pub(crate) mod containment;
pub(crate) mod descriptor_path;
mod evidence;
mod explain;
mod helper_process;
pub(crate) mod image;
mod init;
pub(crate) mod launcher;
pub(crate) mod limits;
pub(crate) mod network;
mod orphan_cleanup;
pub(crate) mod restrictions;
mod sandbox_helper;
mod ssh_config;
mod terminal;
pub(crate) mod user_namespace;
pub(crate) mod workspace;
