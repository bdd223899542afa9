//! What the layer above gives to a supervisor.

use std::os::fd::OwnedFd;

use boundary_sys::namespace::DelegatedNamespace;
use boundary_sys::signal::SignalFd;

use crate::channel::UpChannel;
use crate::descriptors::Descriptors;
use crate::evidence::Evidence;
use crate::kill_note::KillNote;
use crate::output::OutputPolicy;
use crate::policy::StopPolicy;
use crate::workload::{Builtin, StartFailure, Workload};

/// One command, and everything that its supervisor needs for it.
pub struct SupervisorTask {
    /// An error here is reported like any other failed start.
    pub workload: Result<Workload, StartFailure>,
    /// If this is set, it runs in place of the workload's program.
    pub builtin: Option<Builtin>,
    pub descriptors: Descriptors,
    pub policy: StopPolicy,
    pub output: OutputPolicy,
    pub job: Option<JobPlan>,
    pub evidence: Evidence,
}

/// What a command needs to become a job, which outlives its caller and writes to a log.
pub struct JobPlan {
    pub id: u64,
    pub log_folder: OwnedFd,
    /// A detached command is a job from the start. Of any other, only the leftovers become one.
    pub is_detached: bool,
}

/// The supervisor's connections to the layers above.
pub struct SupervisorLinks {
    pub signals: SignalFd,
    pub boundary: UpChannel,
    /// The boundary's socket to the launcher. It is never read, and only shows whether the launcher
    /// is alive.
    pub launcher: Option<OwnedFd>,
    pub kill_note: KillNote,
    /// If this is set, every process in the namespace but PID 1 and the supervisor may be killed.
    pub namespace: Option<DelegatedNamespace>,
}
