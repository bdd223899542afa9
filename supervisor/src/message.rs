//! The messages between the layers. Orders travel down, and notices travel up.
//!
//! They are part of the control protocol, so their names cannot change.

use std::time::Duration;

use boundary_report::{Cause, Report};
use boundary_sys::error::StepError;
use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

pub trait Message: Serialize + for<'de> Deserialize<'de> {
    /// Returns whether a user or a workload can cause any number of such messages. The others are
    /// few, and are sent first.
    fn can_flood(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Begin a stop with this signal, unless one has begun.
    Stop(Cause, Signal),
    /// Stop as part of the shutdown of a live boundary.
    ShutDown(Shutdown),
    /// Send KILL to the tree now.
    Kill(Cause),
    /// Pass a signal on. No timer starts.
    Forward(Signal, Recipient),
    /// Give the command's pseudo-terminal this size, if it has one.
    Resize(TerminalSize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// The stop of a whole live boundary. Its grace replaces a command's own, and cuts short a grace
/// that is already running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shutdown {
    pub cause: Cause,
    /// A command gets this signal unless it has chosen a stop signal other than TERM.
    pub signal: Signal,
    pub grace: Duration,
}

/// The processes that a forwarded signal goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recipient {
    Main,
    /// The main process's group.
    Group,
    Tree,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The boundary is set up and takes on the command, so the launcher can no longer fall back to
    /// a weaker containment. The report holds what the boundary knows so far.
    Accepted(Box<Report>),
    /// This replaces `Accepted` when the boundary knows no more than the launcher.
    Ready,
    /// A step of the containment was refused, and nothing has run.
    Refused(StepError),
    /// A step of the sandbox or of the limits was refused, and nothing has run.
    Unenforceable(StepError),
    /// The main process was suspended by this signal.
    Suspended(Signal),
    /// The grace period has begun, and ends after this long, if ever.
    Stopping(Cause, Option<Duration>),
    /// KILL has been sent.
    Killing,
    /// The tree is gone, and only its output remains to be delivered.
    Draining,
    /// The caller's part is over, and what remains lives on as a job.
    Released(FinalReport),
    /// The run is over, and no other notice follows.
    Finished(FinalReport),
}

/// A finished report on its way up to the caller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinalReport {
    pub report: Box<Report>,
    /// A lower layer has dealt with the report file, so no other may write it.
    pub is_recorded: bool,
    /// After a limit, this is how much of it the process that the diagnosis names has used. A live
    /// boundary goes by it to choose among the diagnoses of its commands.
    #[serde(default)]
    pub diagnosed_usage: u64,
}

impl From<Box<Report>> for FinalReport {
    fn from(report: Box<Report>) -> Self {
        Self {
            report,
            is_recorded: false,
            diagnosed_usage: 0,
        }
    }
}

impl From<Report> for FinalReport {
    fn from(report: Report) -> Self {
        Box::new(report).into()
    }
}

impl Message for Order {
    fn can_flood(&self) -> bool {
        matches!(self, Self::Forward(..) | Self::Resize(_))
    }
}

impl Message for Notice {
    fn can_flood(&self) -> bool {
        matches!(self, Self::Suspended(_))
    }
}
