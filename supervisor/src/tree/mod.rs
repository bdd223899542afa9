//! Finds and signals the processes below one of ours.
//!
//! Every layer adopts its orphans, so whatever a command starts stays among that layer's
//! descendants, through any `setsid` or double fork.

mod children;
pub(crate) mod hang_up;
pub(crate) mod held_leader;
mod interactive_shell;
pub mod proc;
mod signal_history;
mod survey;
mod suspension;
pub mod sweeper;
#[cfg(test)]
mod tests;
mod walk;

pub use self::walk::Tree;
