//! The `boundary` program.

// Rust's own start-up ignores SIGPIPE and reopens closed descriptors, but the command must inherit
// both as the caller left them.
#![no_main]

boundary_sys::entry_point!(boundary::main);
