//! Defines what each drop-in must provide.

use std::ffi::{CString, OsString};
use std::rc::Rc;

use boundary_report::{Containment, Exit, Report};
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::workload::{Workload, value_of};

use crate::error::Result;
use crate::spec::Routing;

/// This follows a tool's name in its `--version`.
pub(super) const VERSION: &str = concat!("(boundary) ", env!("CARGO_PKG_VERSION"));

/// The parsed command line of one tool, and that tool's behaviour.
pub(super) trait Tool: Sized {
    const NAME: &str;
    /// The exit status for bad usage.
    const BAD_USAGE: u8;

    /// Parses the command line, and reads nothing but its parameters. As in clap, a request for
    /// help is an `Err`.
    fn parse(arguments: &[OsString], environment: &[CString]) -> Result<Self, clap::Error>;

    /// Returns the command to run and its arguments.
    fn command(&self) -> &[OsString];

    /// Does to this process and to the workload what the tool does before its command runs.
    fn prepare(&self, workload: &mut Workload) -> Result<()>;

    /// Expresses the tool's behaviour as parts of a `Spec`.
    fn translate(&self, containment: Containment) -> Translation;

    /// Returns how the tool would exit after this run.
    fn exit_status(&self, report: &Report) -> Exit;
}

/// The parts of a `Spec` in which the tools differ.
pub(super) struct Translation {
    pub(super) policy: StopPolicy,
    pub(super) routing: Routing,
    pub(super) observer: Option<Rc<dyn EventObserver>>,
}

/// Returns the value of a variable.
pub(super) fn variable<'a>(environment: &'a [CString], name: &str) -> Option<&'a [u8]> {
    environment
        .iter()
        .find_map(|entry| value_of(entry, name.as_bytes()))
}
