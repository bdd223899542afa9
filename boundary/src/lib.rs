//! Run a command so that it stops completely, in bounded time, with evidence.
//!
//! [`Command`] is built like the standard library's, and returns a typed [`Report`]. Once it has,
//! every process that the command started is gone. It spawns the `boundary` program, which this
//! package also installs.
//!
//! ```
//! # include!("../tests/support/find_program.rs");
//! # fn main() -> std::io::Result<()> {
//! # find_program();
//! use std::time::Duration;
//!
//! let output = boundary::Command::new("sh")
//!     .args(["-c", "echo started; setsid sleep 600 & wait"])
//!     .timeout(Duration::from_secs(1))
//!     .output()?;
//! assert!(output.report.timed_out());
//! assert_eq!(output.stdout, b"started\n");
//! assert_eq!(output.report.leftovers[0].name, "sleep");
//! # Ok(()) }
//! ```
//!
//! A [`Child`] can be stopped, and is when it is dropped:
//!
//! ```
//! # include!("../tests/support/find_program.rs");
//! # fn main() -> std::io::Result<()> {
//! # find_program();
//! let mut server = boundary::Command::new("sleep").arg("600").spawn()?;
//! server.stop()?;
//! assert_eq!(server.wait()?.cause, boundary::Cause::StopFile);
//! # Ok(()) }
//! ```
//!
//! A [`Workspace`] keeps what a sandbox writes, so that it can be reviewed before it is applied.
//! [`Images`] holds the OCI images in which a command can run.
//!
//! With the feature `tokio`, the same builder has `spawn_async`, `run_async` and `output_async`.

mod app;
#[warn(missing_docs)]
mod client;
mod error;
mod runtime;
mod spec;
mod state;
mod transfer;

#[cfg(feature = "assets")]
#[doc(hidden)]
pub use app::assets;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use app::fuzzing;
pub use boundary_gateway::{ForwardedHostPort, NetworkStatus, PublishedPort};
/// An image, as [`Images::list`] and [`Images::import`] give it.
pub use boundary_image::ListedImage;
pub use boundary_report::{
    AllowedTraffic, Cause, Containment, Denial, DenialKind, DenialReason, DeniedTraffic,
    Enforcement, Gap, ImageIds, ImageReport, Leftover, LimitsReport, NetworkReport, Report,
    SandboxLayer, SandboxMode, SandboxReport, Survivor, WaitingProcess, WaitsFor,
};
pub use boundary_sys::signal::Signal;
/// Whether a path was added, modified or deleted.
pub use boundary_workspace::ChangeKind;
/// A path that differs from the host's. Use [`ChangedPath::exact_path`] to name the file.
pub use boundary_workspace::ChangedPath;
/// What kind of file a changed path is.
pub use boundary_workspace::FileKind;
/// A change that is never applied, with the reason.
pub use boundary_workspace::LeftPath;
/// A snapshot of a workspace.
pub use boundary_workspace::ListedSnapshot;
/// A workspace, as [`Workspace::list`] and [`Workspace::describe`] give it.
pub use boundary_workspace::ListedWorkspace;
/// A branch, a tag or another ref of git that differs from the host's.
pub use boundary_workspace::MovedRef;
/// What differs from the host, as [`Workspace::changes`] and [`Workspace::apply`] give it.
pub use boundary_workspace::Summary;
#[cfg(feature = "tokio")]
pub use client::tokio;
pub use client::{
    ApplyError, ApplyOptions, Child, Command, HoldOptions, Images, ImportOptions, LiveBoundary,
    MountAccess, Network, Output, Selection, Workspace,
};

/// Runs the whole program. It forks, so it is for this package's own binary only.
#[doc(hidden)]
pub use app::cli::main;
