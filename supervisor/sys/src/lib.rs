//! The system calls of `boundary`, behind safe interfaces. All of its `unsafe` code is here.
//!
//! A call goes through rustix or nix where one of them does exactly what we need. Each raw call
//! says why it cannot. Much of this crate is sound only in a process that has a single thread.

#![allow(unsafe_code)]

pub mod cpu_clock;
pub mod descriptor;
pub mod entry_point;
mod errno;
pub mod error;
pub mod exit;
pub mod file_clock;
pub mod kernel_file;
pub mod lease;
pub mod namespace;
pub mod path;
pub mod poll;
pub mod process;
pub mod sandbox;
pub mod seccomp_listener;
pub mod shared_byte;
pub mod signal;
pub mod text;
