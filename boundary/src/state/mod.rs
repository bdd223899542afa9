//! Defines how other processes find and control a live boundary: its state folder, the control
//! protocol, and the clients that speak it.
//!
//! Released programs read the file names and the serialized names, so these cannot change.

pub(crate) mod client;
mod control_socket;
pub(crate) mod entries;
pub(crate) mod folder;
pub(crate) mod follower;
pub(crate) mod jobs;
pub(crate) mod lease;
pub(crate) mod lock;
pub(crate) mod names;
pub(crate) mod network;
pub(crate) mod protocol;
pub(crate) mod status;
mod status_text;
pub(crate) mod tree_text;
mod validation;
