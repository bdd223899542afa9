//! Defines the report and the event log, and the exit status that follows from a report.
//!
//! A program may read what a later release wrote. Unknown fields are therefore ignored, and each
//! enum that can grow is `#[non_exhaustive]` and reads a name that it lacks as `Unknown`. The other
//! types in a report were released as exhaustive and cannot grow, so a new fact goes in [`Report`].

mod cause;
mod containment;
mod denial;
pub mod event;
mod image;
mod limits;
mod network;
mod process;
mod report;
mod sandbox;
#[cfg(feature = "schema")]
mod schema;
mod wait;

pub use boundary_sys::exit::Exit;

pub use self::cause::Cause;
pub use self::containment::Containment;
pub use self::denial::{Denial, DenialKind};
pub use self::image::{ImageIds, ImageReport};
pub use self::limits::{Enforcement, LimitsReport};
pub use self::network::{AllowedTraffic, DenialReason, DeniedTraffic, NetworkReport};
pub use self::process::{Leftover, Survivor};
pub use self::report::{FAILED, Report, TIMED_OUT, seconds};
pub use self::sandbox::{Gap, SandboxLayer, SandboxMode, SandboxReport};
pub use self::wait::{WaitingProcess, WaitsFor};
