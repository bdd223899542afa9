//! What the layers tell each other: orders travel down, notices travel up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use boundary_report::{Cause, Report};
use boundary_sys::error::StepError;
use boundary_sys::signal::Signal;

pub trait Message: Serialize + for<'de> Deserialize<'de> {
    /// Whether a user or a workload can cause any number of these. The others are few, and go first.
    fn can_flood(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Begin a stop with this signal, unless one has begun.
    Stop(Cause, Signal),
    ShutDown(Shutdown),
    /// KILL the tree now.
    Kill(Cause),
    /// Pass a signal on. No timer starts.
    Forward(Signal, Recipient),
}

/// The stop of a whole live boundary. Its grace replaces a command's own, and cuts short one that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shutdown {
    pub cause: Cause,
    /// For commands that have not chosen another than TERM.
    pub signal: Signal,
    pub grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recipient {
    Main,
    /// The main process's group.
    Group,
    Tree,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The boundary is set up and takes on the command, so there is no falling back any more. This is what it knows.
    Accepted(Box<Report>),
    /// The same, when it knows no more than the launcher.
    Ready,
    /// A step of the containment was refused, and nothing has run.
    Refused(StepError),
    /// The same for a step of the sandbox or the limits.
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
    /// The last notice.
    Finished(FinalReport),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinalReport {
    pub report: Box<Report>,
    /// Whether a lower layer has dealt with the report file.
    pub is_recorded: bool,
}

impl From<Report> for FinalReport {
    fn from(report: Report) -> Self {
        Self {
            report: Box::new(report),
            is_recorded: false,
        }
    }
}

impl Message for Order {
    fn can_flood(&self) -> bool {
        matches!(self, Self::Forward(..))
    }
}

impl Message for Notice {
    fn can_flood(&self) -> bool {
        matches!(self, Self::Suspended(_))
    }
}
