//! Provides the harness of the black-box suites.
//!
//! ```no_run
//! use boundary_tests::*;
//!
//! everywhere(|ctx| {
//!     let run = ctx.run("--grace 1h -- fixture app --exit 7").start();
//!     ctx.await_ready("app");
//!     assert_eq!(run.stop().ending, Exited(7));
//!     assert_eq!(ctx.report().cause, "signal");
//! });
//! ```
//!
//! [`everywhere`] runs its closure once for each containment and user, each time as PID 1 of a new
//! PID namespace. Whatever a run leaks is therefore visible, and dies with the test.
//! [`Run::finish`] checks after every run that nothing is left and that nothing holds the output
//! pipes.
//!
//! The harness builds `boundary` and `fixture` with Cargo, unless `BOUNDARY_BIN` and `FIXTURE_BIN`
//! name them.

mod binaries;
mod context;
pub mod debian_root;
mod evidence;
mod file_systems;
pub mod guide;
pub mod hang;
pub mod id_ranges;
pub mod image;
mod isolation;
mod launch;
pub mod live;
pub mod manual;
mod matrix;
pub mod network;
pub mod processes;
pub mod pty;
mod run;
mod shell_checks;
pub mod stepping;
mod sys;
pub mod trace;
mod waiting;
pub mod worker;

pub use binaries::release_boundary;
pub use context::TestContext;
pub use evidence::{Event, Leftover, Report, WaitingProcess};
pub use file_systems::can_hold_layers;
pub use launch::Launch;
pub use matrix::{Containment, Setting, User, everywhere, one_containment, only_where, skip};
pub use run::Ending::{self, Exited, Killed};
pub use run::{Capture, Outcome, Run};
pub use shell_checks::SHELL_CHECKS;
pub use waiting::{
    Jitter, LIVENESS_LIMIT, await_later_file_times, await_that, await_value, is_emulated,
    monotonic_seconds, share_of_rounds, time_to_start, until_exists,
};
