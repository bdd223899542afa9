//! Relays the command's output for the options that need to see it.
//!
//! Without such an option none of this runs, and the command writes straight to the caller's
//! descriptors.

mod cap;
mod end_of_input;
mod input;
pub mod log;
mod policy;
mod pty;
mod relay;
mod stream;

pub use self::policy::{MAX_OUTPUT_CAP, OutputPolicy};
pub(crate) use self::relay::Relay;
