//! Records what this process inherited from its caller, before anything can disturb it.

use std::ffi::OsString;
use std::time::Instant;

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::process::{environment, group_of};
use boundary_sys::signal::SignalState;
use rustix::process::getpid;

use crate::error::Result;
use crate::spec::c_string;

/// systemd addresses one process through these variables. If one holds our PID, it is meant for
/// the command.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

/// The signal state and the descriptors that the command inherits in our place.
pub(crate) struct Caller {
    pub(crate) signals: SignalState,
    pub(crate) descriptors: Descriptors,
    /// The timeout counts from this instant, so that it covers the set-up.
    pub(crate) started: Instant,
}

impl Caller {
    /// Records the inherited state. From here on every signal is blocked and waits to be read.
    pub(crate) fn capture() -> Result<Self> {
        Ok(Self {
            signals: SignalState::capture(),
            descriptors: Descriptors::inherit()?,
            started: Instant::now(),
        })
    }

    /// Describes the command as it would be if the caller had run it directly.
    pub(crate) fn workload(&self, argv: Vec<OsString>) -> Workload {
        let own_pid = getpid();
        let group = if group_of(None) == Some(own_pid) {
            Group::Leader
        } else {
            Group::Member
        };
        let mut workload = Workload {
            argv: argv.into_iter().map(c_string).collect(),
            env: environment(),
            signals: self.signals,
            group,
            ..Workload::default()
        };
        let own_pid_text = own_pid.as_raw_nonzero().to_string();
        for name in PID_VARIABLES {
            if workload.variable(name) == Some(own_pid_text.as_bytes()) {
                workload.own_pid_variables.push(name.into());
            }
        }
        workload
    }
}
