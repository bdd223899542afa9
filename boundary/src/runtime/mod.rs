//! The processes that carry out a `Spec`: the launcher and the boundary process.

pub mod caller;
pub mod confinement;
pub mod containment;
pub mod evidence;
mod init;
pub mod launcher;
pub mod limits;
mod orphan_cleanup;
mod terminal;
