//! Starts one process tree, stops it in bounded time, and shows that it is gone.
//!
//! The rules live in two state machines that make no system call: [`lifecycle`], which the
//! supervisor follows, and [`backstop`], by which the layers above check on it. [`driver`] connects
//! the first to the kernel.
//!
//! This crate is the engine of `boundary-runtime`, which is the one to depend on. It knows nothing
//! of flags, sets up no namespace, and assumes that its process has one thread whenever
//! it forks.

pub mod backstop;
pub mod channel;
pub mod descriptors;
pub mod driver;
pub mod event_log;
pub mod evidence;
pub mod kill_note;
pub mod lifecycle;
pub mod message;
pub mod output;
pub mod policy;
pub mod report_sink;
pub mod text;
pub mod tree;
pub mod waits;
pub mod workload;
pub mod writer;
