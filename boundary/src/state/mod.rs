//! Live boundaries as seen from outside: their state folder, their protocol, and its clients.

pub mod client;
pub mod entries;
pub mod folder;
pub mod jobs;
pub mod names;
pub mod protocol;
pub mod status;
mod validation;
