//! Defines what `boundary status` tells of a boundary. The field names are those of its JSON.

use boundary_report::{Containment, Report, WaitsFor};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub(crate) struct Status {
    pub(super) version: u32,
    /// This is the absolute path of the state folder.
    pub(super) state: String,
    pub(crate) name: Option<String>,
    /// This is the name or the folder of its workspace, if it has one.
    pub(crate) workspace: Option<String>,
    pub(crate) live: bool,
    #[serde(flatten)]
    pub(super) activity: LiveStatus,
    /// The final report is present once the boundary has ended.
    pub(super) report: Option<Report>,
    /// Only the latest of the ended jobs are kept.
    pub(super) ended_jobs: Vec<EndedJob>,
}

/// Holds the part of the status that only the live boundary knows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LiveStatus {
    /// It is `None` if no boundary answered.
    pub(crate) containment: Option<Containment>,
    pub(crate) stopping: bool,
    /// The boundary has been live for this long.
    pub(crate) seconds: f64,
    /// A caller waits for each of these. The boundary's own command, if it has one, has the id 0.
    pub(crate) commands: Vec<CommandStatus>,
    /// These commands were detached from their callers.
    pub(crate) jobs: Vec<CommandStatus>,
}

/// Describes a command or a job that is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct CommandStatus {
    pub(crate) id: u64,
    pub(crate) command: String,
    /// It has been running for this long.
    pub(crate) seconds: f64,
    /// Parents come before their children.
    pub(crate) processes: Vec<ProcessStatus>,
    /// One sentence about the process that holds up the rest.
    #[serde(default)]
    pub(crate) diagnosis: Option<String>,
}

/// Describes one process in the tree of a running command.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessStatus {
    /// This is the PID that the boundary's commands see.
    pub(crate) pid: i32,
    pub(crate) parent: i32,
    /// This is the letter from `/proc/PID/stat`.
    pub(crate) state: char,
    pub(crate) name: String,
    pub(crate) command: String,
    #[serde(default)]
    pub(crate) waits_for: WaitsFor,
    #[serde(default)]
    pub(crate) detail: Option<String>,
}

#[derive(Serialize)]
pub(super) struct EndedJob {
    pub(super) id: u64,
    pub(super) report: Report,
}
