//! Keeps a command in an image from making a file of the host set-id, or giving it capabilities.
//!
//! The filter passes on each call that could do so, and none of them ever goes back to the kernel:
//! the command could change its path or its descriptor after our check. Instead a thread with the
//! caller's root, ids and capabilities opens the file, checks it, and acts on that very descriptor.

mod calls;
mod request;

pub(crate) use self::calls::{
    Condition, FIRST_UNKNOWN_CALL, GUARDED_CALLS, OPAQUE_CALLS, is_guarded,
};
pub(super) use self::request::carry_out;
