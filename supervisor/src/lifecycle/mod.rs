//! Decides when one process tree is signalled, killed and reported on.
//!
//! [`Lifecycle`] is a pure state machine. Its driver passes in each [`Event`] with the time, and
//! performs the [`Action`]s that come back, so tests can try any order of events without a process.
//!
//! ```text
//!            request              delay over               grace over
//! Running ------------> Delaying ------------> Stopping ---------------> Killing
//!    |                                            ^                         | kill-wait over
//!    | main exits, others remain       all idle   |                         v
//!    +--------------------------> Settling -------+                      Finished
//! ```
//!
//! Phases only advance. An empty tree leads from any of them to `Finished`, and an order to kill
//! leads straight to `Killing`.

#![forbid(unsafe_code)]

mod action;
mod event;
mod machine;
mod phase;
mod scan_schedule;
#[cfg(test)]
pub(crate) mod simulation;
mod stuck_checks;
#[cfg(test)]
mod tests;
mod timers;

pub use self::action::{Action, Ending, Targets};
pub use self::event::Event;
pub use self::machine::Lifecycle;
pub use self::scan_schedule::ScanSchedule;
